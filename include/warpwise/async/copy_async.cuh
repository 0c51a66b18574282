// Copies from global to shared memory that pass the registers by (sm_80). Before sm_80 they copy at once.
//
// Every thread of the group calls with the same arguments, after syncing with the destination's earlier users. Any size
// and alignment gives the right bytes. Pieces of 4, 8 or 16 bytes for which both pointers are aligned are asynchronous;
// the rest is copied at once. Options: `aligned<N>`, `cache::all` (keep in L1), `cache::l2`, `l2::`, and `space::any`.
#pragma once

#include <warpwise/memory/copy.cuh>
#include <warpwise/memory/fill.cuh>
#include <warpwise/sync/barrier.cuh>

namespace warpwise {
namespace detail {

inline constexpr int least_async_bytes = 4;

template <class Option>
inline constexpr bool is_any_space = is_kind<run_time_space, Option>;

/// The options that describe the source.
template <class Kept, class... Options>
struct async_source : type_is<Kept> {};
template <class... Kept, class First, class... Rest>
struct async_source<load_options<Kept...>, First, Rest...>
    : async_source<conditional<is_any_kind<First, cache_policy, l2_eviction, l2_prefetch>,
                               load_options<Kept..., First>, load_options<Kept...>>,
                   Rest...> {};

template <class Condition, class... Options>
struct async_copier {
  using source = typename async_source<load_options<>, Options...>::type;
  static_assert((is_any_kind<Options, alignment, cache_policy, l2_eviction, l2_prefetch, run_time_space> &&
                 ...) &&
                    source::cache <= cache_policy::l2,
                "warpwise: copy_async takes aligned<N>, cache::all, cache::l2, l2:: and space::any");

  int rank;
  int threads;
  Condition when;

  template <int Width>
  WARPWISE_DEVICE void piece(char* to, const char* from) const {
    if constexpr (Width >= least_async_bytes) {
      isa::copy_async<source, Width>(to, from, when);
    } else if (when.enabled) {
      *to = when.reads ? *from : 0;
    }
  }

  /// Size and group are constants. What is left over goes in narrower pieces.
  template <int Width, size_t Bytes, int Threads>
  WARPWISE_DEVICE void constant(char* to, const char* from) const {
    constexpr int width = Width >= least_async_bytes ? Width : 1;
    constexpr int count = Bytes / width;
    if constexpr (count > 16 * Threads) {
      pieces<width>(to, from, count * width);
    } else if constexpr (count > 0) {
      WARPWISE_UNROLL
      for (int first = 0; first < count; first += Threads) {
        const unsigned offset = static_cast<unsigned>(rank) * width;
        if (first + Threads <= count || rank < count % Threads)
          piece<width>(to + offset + first * width, from + offset + first * width);
      }
    }
    if constexpr (Bytes % width != 0)
      constant<width / 2, Bytes % width, Threads>(to + count * width, from + count * width);
  }

  template <int Width>
  WARPWISE_DEVICE void pieces(char* to, const char* from, int bytes) const {
    WARPWISE_NO_UNROLL
    for (int offset = rank * Width; offset < bytes; offset += threads * Width)
      piece<Width>(to + offset, from + offset);
  }

  /// Both pointers are aligned to Known, and the widest piece is Width.
  template <int Known, int Width>
  WARPWISE_DEVICE void any_size(char* to, const char* from, int bytes) const {
    const auto to_bits = static_cast<unsigned>(reinterpret_cast<size_t>(to));
    if constexpr (Width < least_async_bytes) {
      pieces<1>(to, from, bytes);
    } else if (Known >= Width ||
               (to_bits ^ static_cast<unsigned>(reinterpret_cast<size_t>(from))) % Width == 0) {
      const int head = Known >= Width ? 0 : min(static_cast<int>((0 - to_bits) % Width), bytes);
      const int body = (bytes - head) & -Width;
      pieces<1>(to, from, head);
      pieces<Width>(to + head, from + head, body);
      pieces<1>(to + head + body, from + head + body, bytes - head - body);
    } else if constexpr (Known < Width) {
      any_size<Known, Width / 2>(to, from, bytes);
    }
  }
};

template <bool Asynchronous, class... Options, class Condition, class Group, class To, class From, class Size>
WARPWISE_DEVICE void start_copy(Condition when, const Group& group, To* destination, From* source,
                                Size size) {
  using copier = async_copier<Condition, Options...>;
  constexpr int known =
      option_value_or<alignment, min(pointee_alignment<To>, pointee_alignment<From>), Options...>;
  constexpr int widest =
      count_options<alignment, Options...> != 0 ? min(known, max_piece_bytes) : max_piece_bytes;
  constexpr bool any_space = (is_any_space<Options> || ...);
  static_assert(sizeof(copier) != 0);
  char* to = destination_bytes(destination);
  const char* from = source_bytes(source);
  const int64_t count = byte_count(size);
  if constexpr (!any_space) {
    assert_accessible<load_options<option_of<address_space::global>>, known>(
        when.enabled && when.reads && count > 0, from);
    assert_accessible<store_options<option_of<address_space::shared>>, known>(when.enabled && count > 0, to);
  }

  if constexpr (Asynchronous) {
    if (!any_space || (isa::is_shared(to) && isa::is_global(from))) {
      const auto team = adapt(group);
      const copier each{team.rank(), team.size(), when};
      if constexpr (is_constant_size<Size> && decltype(team)::static_size != dynamic_size &&
                    known >= widest) {
        return each.template constant<widest, Size::value, decltype(team)::static_size>(to, from);
      } else if (when.enabled) {
        return each.template any_size<min(known, widest), widest>(to, from, static_cast<int>(count));
      }
    }
  }
  if (!when.enabled) return;
  if (!when.reads) return warpwise::fill(group, to, 0, size, aligned<known>);
  if constexpr (known >= widest) {
    warpwise::copy(group, to, from, size, aligned<known>);
  } else {
    warpwise::copy(group, destination, source, size);
  }
}

template <class Condition, class Group, class To, class From, class Size, class... Options,
          require<(__is_empty(Options) && ...)> = 0>
WARPWISE_DEVICE void copy_async(Condition when, const Group& group, To* to, From* from, Size size,
                                const Options&...) {
  start_copy<target::has_async_copy, Options...>(when, group, to, from, size);
}

/// Only an mbarrier can wait for a copy. For any other barrier, it is done before the caller arrives.
template <class Condition, class Group, class To, class From, class Size, scope Scope, class Completion,
          barrier_memory Memory, class... Options>
WARPWISE_DEVICE void copy_async(Condition when, const Group& group, To* to, From* from, Size size,
                                barrier<Scope, Completion, Memory>& bar, const Options&...) {
  constexpr bool is_native = barrier<Scope, Completion, Memory>::is_native;
  start_copy<is_native, Options...>(when, group, to, from, size);
  if constexpr (is_native) {
    if (when.enabled) isa::tie_copies_to(bar.native_handle());
  }
}

template <int Low, int High>
WARPWISE_DEVICE void wait_leaving(int pending) {
  if constexpr (Low == High) {
    isa::wait_for_copies<Low>();
  } else if (pending <= (Low + High) / 2) {
    wait_leaving<Low, (Low + High) / 2>(pending);
  } else {
    wait_leaving<(Low + High) / 2 + 1, High>(pending);
  }
}

}  // namespace detail

/// Starts copying `size` bytes, a run-time count or `bytes<N>`. It completes with the next `commit_async`, or, if a
/// barrier follows the size, with that barrier's phase; every thread of the group then arrives as usual.
template <class Group, class To, class From, class Size, class... Options,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void copy_async(const Group& group, To* shared, From* global, Size size,
                                Options&&... options) {
  detail::copy_async(isa::copy_condition<false, false>{}, group, shared, global, size, options...);
}

/// `copy_async` if `enabled`, else nothing is touched.
template <class Group, class To, class From, class Size, class... Options,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void copy_async_if(detail::condition enabled, const Group& group, To* shared, From* global,
                                   Size size, Options&&... options) {
  detail::copy_async(isa::copy_condition<true, false>{enabled.holds}, group, shared, global, size,
                     options...);
}

/// `copy_async` if `enabled`, else the destination gets zeros, and the source is not read.
template <class Group, class To, class From, class Size, class... Options,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void copy_async_or_zero(detail::condition enabled, const Group& group, To* shared,
                                        From* global, Size size, Options&&... options) {
  detail::copy_async(isa::copy_condition<false, true>{true, enabled.holds}, group, shared, global, size,
                     options...);
}

/// Closes a batch of the caller's copies, which may be empty. Every thread that will wait calls it.
WARPWISE_DEVICE void commit_async() {
  if constexpr (target::has_async_copy) isa::commit_copies();
}

/// Waits until at most the newest Pending batches are unfinished, then syncs the group, so that all see all the data.
template <int Pending, class Group, detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void wait_async(const Group& group) {
  static_assert(Pending >= 0, "warpwise: a count of pending batches cannot be negative");
  if constexpr (target::has_async_copy) isa::wait_for_copies<Pending>();
  warpwise::sync(detail::adapt(group));
}

/// The same with a run-time count, which costs a few branches. It leaves at most 15 batches.
template <class Group, detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void wait_async(const Group& group, [[maybe_unused]] int pending) {
  if constexpr (target::has_async_copy) detail::wait_leaving<0, 15>(pending);
  warpwise::sync(detail::adapt(group));
}

}  // namespace warpwise
