// Copies that one thread hands to the copy engine (sm_90). Addresses and sizes are multiples of 16. On older targets the
// group does the same work with `copy_async` or `copy`.
//
// The engine is a separate path to memory, which barriers do not order with ordinary accesses. These verbs run the
// fence that does, unless they are given `already_fenced`. They also take `l2::evict_first` or `l2::evict_last`.
#pragma once

#include <warpwise/async/copy_async.cuh>
#include <warpwise/collective/vote.cuh>

namespace warpwise {
namespace detail {

inline constexpr int bulk_granule = 16;

enum class proxy_fencing { needed, done };

template <class... Options>
struct bulk_options {
  static_assert((is_any_kind<Options, l2_eviction, proxy_fencing> && ...) &&
                    count_options<l2_eviction, Options...> <= 1,
                "warpwise: a bulk copy takes already_fenced and one l2::evict_ option");
  static constexpr l2_eviction eviction = find_option<l2_eviction, Options...>;
  static constexpr bool fences = find_option<proxy_fencing, Options...> == proxy_fencing::needed;
};

template <class Size>
WARPWISE_DEVICE int bulk_bytes(Size size, const void* global) {
  if constexpr (is_constant_size<Size>)
    static_assert(Size::value % bulk_granule == 0, "warpwise: a bulk size is a multiple of 16 bytes");
  const int64_t count = byte_count(size);
  WARPWISE_DETAIL_ASSERT(count % bulk_granule == 0, "a bulk size of %lld bytes is no multiple of 16", count);
  assert_accessible<load_options<option_of<address_space::global>>, bulk_granule>(count > 0, global);
  return static_cast<int>(count);
}

template <class Size>
WARPWISE_DEVICE int checked_bulk_bytes(Size size, const void* global, const void* shared) {
  const int count = bulk_bytes(size, global);
  assert_accessible<load_options<option_of<address_space::shared>>, bulk_granule>(count > 0, shared);
  // The engine would hang or overrun, so this check stays in every build. A constant or aligned size makes it free.
  if (count % bulk_granule != 0) isa::trap();
  return count;
}

}  // namespace detail

/// A promise that `fence_async_proxy` has followed every ordinary access to both ranges in this kernel.
WARPWISE_TAG detail::option_of<detail::proxy_fencing::done> already_fenced{};

/// Orders the ordinary accesses that the caller has made or synced with before later bulk copies. With `space::shared`
/// or `space::global`, only those in that space.
template <class... Space>
WARPWISE_DEVICE void fence_async_proxy(Space...) {
  static_assert(sizeof...(Space) <= 1 && (detail::is_kind<detail::address_space, Space> && ...),
                "warpwise: fence_async_proxy takes only space::shared or space::global");
  if constexpr (target::has_bulk_copy)
    isa::fence_async_proxy<detail::find_option<detail::address_space, Space...>>();
}

/// Starts a copy that completes with the barrier's phase, and announces its bytes. The group has synced with the
/// destination's earlier users, and every thread of it arrives afterwards as usual.
template <class Group, class To, class From, class Size, scope Scope, class... Options,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void load_bulk(const Group& group, To* shared, From* global, Size size, barrier<Scope>& bar,
                               Options...) {
  using options = detail::bulk_options<Options...>;
  static_assert(barrier<Scope>::can_be_native && sizeof(options) != 0,
                "warpwise: load_bulk needs a shared barrier with no completion function");
  char* to = detail::destination_bytes(shared);
  const char* from = detail::source_bytes(global);
  [[maybe_unused]] const int count = detail::checked_bulk_bytes(size, from, to);
  if constexpr (target::has_bulk_copy) {
    if (count == 0 || !elect(group)) return;
    if constexpr (options::fences) fence_async_proxy();
    bar.expect_bytes(count);
    isa::load_bulk<options::eviction>(to, from, count, bar.native_handle());
  } else {
    warpwise::copy_async(group, to, from, size, bar, aligned<detail::bulk_granule>);
  }
}

/// Syncs the group, so that the source is whole, and starts a copy that completes with the next `commit_bulk`.
template <class Group, class To, class From, class Size, class... Options,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void store_bulk(const Group& group, To* global, From* shared, Size size, Options...) {
  using options = detail::bulk_options<Options...>;
  char* to = detail::destination_bytes(global);
  const char* from = detail::source_bytes(shared);
  [[maybe_unused]] const int count = detail::checked_bulk_bytes(size, to, from);
  if constexpr (options::fences) fence_async_proxy();
  sync(group);
  if constexpr (target::has_bulk_copy) {
    if (count != 0 && elect(group)) isa::store_bulk<options::eviction>(to, from, count);
  } else {
    warpwise::copy(group, to, from, size, aligned<detail::bulk_granule>);
  }
}

/// Closes a batch of bulk stores, which may be empty. Every thread of the group that started them calls it.
WARPWISE_DEVICE void commit_bulk() {
  if constexpr (target::has_bulk_copy) isa::commit_bulk();
}

/// Waits until all but the newest Pending batches are written, then syncs the group.
template <int Pending, class Group, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void wait_bulk(const Group& group) {
  static_assert(Pending >= 0, "warpwise: a count of pending batches cannot be negative");
  if constexpr (target::has_bulk_copy) isa::wait_for_bulk<Pending, false>();
  sync(group);
}

/// The same until their sources are read: shared memory is free, but nobody may read the destinations yet.
template <int Pending, class Group, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void wait_bulk_read(const Group& group) {
  static_assert(Pending >= 0, "warpwise: a count of pending batches cannot be negative");
  if constexpr (target::has_bulk_copy) isa::wait_for_bulk<Pending, true>();
  sync(group);
}

/// Starts bringing `size` bytes of global memory into L2, with one instruction from the calling thread.
/// A hint: it orders nothing, and is dropped before sm_90.
template <class Size>
WARPWISE_DEVICE void prefetch_bulk(const void* source, Size size) {
  [[maybe_unused]] const int count = detail::bulk_bytes(size, source);
  if constexpr (target::has_bulk_copy) isa::prefetch_bulk(source, count);
}

/// Starts bringing the cache line of global memory at that address into L2. Each lane may name another. It is a hint, and orders nothing.
WARPWISE_DEVICE void prefetch([[maybe_unused]] const void* address) {
  if constexpr (target::sm != 0) isa::prefetch_line(address);
}

}  // namespace warpwise
