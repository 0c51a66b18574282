// Options: empty tag objects that a call takes last, in any order.
#pragma once

#include <warpwise/core/bits.cuh>

namespace warpwise {
namespace detail {

// Each enum is a kind of option, of which a call takes at most one. Zero means that none was given.
enum class address_space { generic, global, shared };
enum class run_time_space { no, yes };
enum class cache_policy { none, all, l2, streaming, last_use, write_back, write_through };
enum class coherence { coherent, read_only };
enum class l1_policy { none, no_allocate, evict_first, evict_last };
enum class l2_eviction { none, first, last };
enum class l2_prefetch : int {};
enum class alignment : int {};
enum class batch_size : int {};

template <class Kind, int Value>
struct option {};

template <auto Value>
using option_of = option<decltype(Value), static_cast<int>(Value)>;

template <class Kind, class Option>
inline constexpr bool is_kind = false;
template <class Kind, int Value>
inline constexpr bool is_kind<Kind, option<Kind, Value>> = true;

template <class Option, class... Kinds>
inline constexpr bool is_any_kind = (is_kind<Kinds, Option> || ...);

template <class Kind, class Option>
inline constexpr int value_if_kind = 0;
template <class Kind, int Value>
inline constexpr int value_if_kind<Kind, option<Kind, Value>> = Value;

template <class Kind, class... Options>
inline constexpr int count_options = (0 + ... + static_cast<int>(is_kind<Kind, Options>));

template <class Kind, class... Options>
inline constexpr Kind find_option = static_cast<Kind>((0 | ... | value_if_kind<Kind, Options>));

/// The number that an option such as `aligned<16>` carries, or Default.
template <class Kind, int Default, class... Options>
inline constexpr int option_value_or =
    count_options<Kind, Options...> == 1 ? static_cast<int>(find_option<Kind, Options...>) : Default;

// A wrong number is replaced, so that its message is the only one.
template <int Bytes>
struct alignment_option : type_is<option<alignment, is_power_of_two(Bytes) ? Bytes : 1>> {
  static_assert(is_power_of_two(Bytes), "warpwise: aligned<N> takes a power of two");
};

template <int Count>
struct unroll_option : type_is<option<batch_size, max(Count, 1)>> {
  static_assert(Count >= 1, "warpwise: unroll<N> takes a count of at least 1");
};

template <class... Options>
struct source_options {};
template <class... Options>
struct destination_options {};

}  // namespace detail

/// Where a pointer points. Any cache option implies `global`.
namespace space {
/// Device, managed or pinned memory.
WARPWISE_TAG detail::option_of<detail::address_space::global> global{};
/// The block's own shared memory.
WARPWISE_TAG detail::option_of<detail::address_space::shared> shared{};
/// For `copy_async`: the pointers may be in any spaces, which are examined at run time.
WARPWISE_TAG detail::option_of<detail::run_time_space::yes> any{};
}  // namespace space

/// PTX's cache operators.
namespace cache {
WARPWISE_TAG detail::option_of<detail::cache_policy::all> all{};                      ///< .ca; loads
WARPWISE_TAG detail::option_of<detail::cache_policy::l2> l2{};                        ///< .cg
WARPWISE_TAG detail::option_of<detail::cache_policy::streaming> streaming{};          ///< .cs
WARPWISE_TAG detail::option_of<detail::cache_policy::last_use> last_use{};            ///< .lu; loads
WARPWISE_TAG detail::option_of<detail::cache_policy::write_back> write_back{};        ///< .wb; stores
WARPWISE_TAG detail::option_of<detail::cache_policy::write_through> write_through{};  ///< .wt; stores
}  // namespace cache

/// Loads by the non-coherent path: neither this launch nor one that overlaps it may write the data.
WARPWISE_TAG detail::option_of<detail::coherence::read_only> read_only{};

namespace l1 {
/// The data is not kept there.
WARPWISE_TAG detail::option_of<detail::l1_policy::no_allocate> no_allocate{};
/// The data is among the first to go.
WARPWISE_TAG detail::option_of<detail::l1_policy::evict_first> evict_first{};
/// The data is among the last to go.
WARPWISE_TAG detail::option_of<detail::l1_policy::evict_last> evict_last{};
}  // namespace l1

namespace l2 {
/// A load also fetches the 64 bytes round it.
WARPWISE_TAG detail::option<detail::l2_prefetch, 64> prefetch_64{};
/// A load also fetches the 128 bytes round it.
WARPWISE_TAG detail::option<detail::l2_prefetch, 128> prefetch_128{};
/// A load also fetches the 256 bytes round it.
WARPWISE_TAG detail::option<detail::l2_prefetch, 256> prefetch_256{};
/// The data is among the first to go.
WARPWISE_TAG detail::option_of<detail::l2_eviction::first> evict_first{};
/// The data is among the last to go.
WARPWISE_TAG detail::option_of<detail::l2_eviction::last> evict_last{};
}  // namespace l2

/// A promise that the call's pointers are multiples of Bytes. It says nothing of the size.
template <int Bytes>
WARPWISE_TAG typename detail::alignment_option<Bytes>::type aligned{};

/// How many loads each thread of a `copy` issues before it stores them.
template <int Count>
WARPWISE_TAG typename detail::unroll_option<Count>::type unroll{};

/// The type of `bytes<Count>`.
template <detail::size_t Count>
struct constant_bytes {
  static constexpr detail::size_t value = Count;  ///< In bytes.
  WARPWISE_HOST_DEVICE constexpr operator detail::size_t() const { return Count; }
};

/// A size known at compile time.
template <detail::size_t Count>
WARPWISE_TAG constant_bytes<Count> bytes{};

/// Options for the loads of a `copy`.
template <class... Options>
WARPWISE_HOST_DEVICE constexpr detail::source_options<Options...> from(Options...) {
  return {};
}

/// Options for the stores of a `copy`.
template <class... Options>
WARPWISE_HOST_DEVICE constexpr detail::destination_options<Options...> to(Options...) {
  return {};
}

}  // namespace warpwise
