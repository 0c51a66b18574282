// Which options an access takes, and which go together.
#pragma once

#include <warpwise/core/ordering.cuh>

namespace warpwise::detail {

template <class... Options>
struct access_options {
  static_assert(!is_one_of<scope, Options...>,
                "warpwise: a scope goes inside an order: write acquire<scope::device> for a load, "
                "release<scope::device> for a store, or relaxed<scope::device>");
  static_assert(
      ((is_any_kind<Options, address_space, cache_policy, coherence, l1_policy, l2_eviction, l2_prefetch,
                    alignment> ||
        is_same<Options, scope>) &&
       ...),
      "warpwise: an access takes only the options cache::, l1::, l2::, space::, read_only and aligned<N>");
  static_assert(
      count_options<address_space, Options...> <= 1 && count_options<cache_policy, Options...> <= 1 &&
          count_options<coherence, Options...> <= 1 && count_options<l1_policy, Options...> <= 1 &&
          count_options<l2_eviction, Options...> <= 1 && count_options<l2_prefetch, Options...> <= 1 &&
          count_options<alignment, Options...> <= 1,
      "warpwise: give at most one each of cache::, l1::, l2::prefetch_, l2::evict_, space::, read_only "
      "and aligned<N>");

  static constexpr cache_policy cache = find_option<cache_policy, Options...>;
  static constexpr bool read_only = count_options<coherence, Options...> != 0;
  static constexpr l1_policy l1 = find_option<l1_policy, Options...>;
  static constexpr l2_eviction eviction = find_option<l2_eviction, Options...>;
  static constexpr int prefetch = option_value_or<l2_prefetch, 0, Options...>;
  static constexpr int promised_alignment = option_value_or<alignment, 0, Options...>;
  template <int Default>
  static constexpr int alignment_or = promised_alignment != 0 ? promised_alignment : Default;

  static constexpr bool has_cache_option =
      (is_any_kind<Options, cache_policy, coherence, l1_policy, l2_eviction, l2_prefetch> || ...);
  static constexpr address_space space =
      has_cache_option ? address_space::global : find_option<address_space, Options...>;

  static_assert(!has_cache_option || find_option<address_space, Options...> != address_space::shared,
                "warpwise: shared memory has no cache; space::shared goes only with aligned<N>");
  static_assert(cache == cache_policy::none || l1 == l1_policy::none,
                "warpwise: give a cache:: option or an l1:: option, not both");
};

template <class... Options>
struct load_options : access_options<Options...> {
  using base = access_options<Options...>;
  static_assert(base::cache != cache_policy::write_back && base::cache != cache_policy::write_through,
                "warpwise: a load takes cache::all, l2, streaming or last_use");
  static_assert(!base::read_only || base::cache != cache_policy::last_use,
                "warpwise: read_only goes with cache::all, l2 or streaming, not last_use");
};

template <class... Options>
struct store_options : access_options<Options...> {
  using base = access_options<Options...>;
  static_assert(base::cache != cache_policy::all && base::cache != cache_policy::last_use,
                "warpwise: a store takes cache::write_back, l2, streaming or write_through");
  static_assert(
      !base::read_only && base::prefetch == 0,
      "warpwise: read_only and l2::prefetch_ are for loads; a store takes cache::, l1::, l2::evict_, "
      "space:: and aligned<N>");
};

}  // namespace warpwise::detail
