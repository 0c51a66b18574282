// A copy in two steps, so that other work, or other loads, can go between them.
#pragma once

#include <warpwise/memory/transfer.cuh>

namespace warpwise {

/// One thread's share of Bytes bytes that a group of Threads loaded in pieces of Width bytes.
template <int Bytes, int Width, int Threads>
struct fragment {
  detail::byte_run<Bytes, Width, Threads> run_;  ///< Internal: the layout is unspecified.
};

/// Loads `bytes<N>` into the registers of a group of constant size, all at once. Every thread of the group
/// calls with the same arguments. It takes the options of `load`; a piece is as wide as `aligned<N>`, or else
/// the pointer's type, allows, and at most 16 bytes.
template <class Group, class T, class Size, class... Options,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE auto load_bytes(const Group& group, T* source, Size, Options...) {
  using access = detail::source_access<Options...>;
  constexpr int alignment = access::template alignment_or<detail::pointee_alignment<T>>;
  constexpr int threads = decltype(detail::adapt(group))::static_size;
  static_assert(detail::is_constant_size<Size>,
                "warpwise: load_bytes takes its size as bytes<N>; for a run-time size, use copy");
  static_assert(threads != dynamic_size,
                "warpwise: load_bytes needs a group of constant size, such as warp or block<256>");

  const char* from = detail::source_bytes(source);
  constexpr detail::size_t size =
      detail::conditional<detail::is_constant_size<Size>, Size, constant_bytes<1>>::value;
  detail::assert_accessible<access, alignment>(size > 0, from);
  fragment<size, detail::min(alignment, detail::max_piece_bytes), detail::max(threads, 1)> result;
  result.run_.template load<access>(detail::adapt(group).rank(), from);
  return result;
}

/// Stores what `load_bytes` returned, by the same group. It takes the options of `store`, and orders nothing.
/// The destination is aligned as the source was, unless `aligned<N>` says less.
template <class Group, class T, int Bytes, int Width, int Threads, class... Options,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void store_bytes(const Group& group, T* destination,
                                 const fragment<Bytes, Width, Threads>& held, Options...) {
  using access = detail::destination_access<Options...>;
  static_assert(decltype(detail::adapt(group))::static_size == Threads,
                "warpwise: store_bytes needs a group of the size that load_bytes had");
  held.run_.template store<access, access::template alignment_or<Width>>(
      detail::adapt(group).rank(), detail::destination_bytes(destination));
}

}  // namespace warpwise
