// Values that are their own flags. Their memory is blank beforehand, which means that all its bits are set. One thread publishes a value, and
// any number of others look at it until none of its words is blank.
//
// Like a packet, such a value arrives in one trip to memory, needs no fence, and orders no other memory. Unlike a packet, it takes no
// extra bytes. But its memory must be blanked before each use, with `fill` or `cudaMemsetAsync`, and that must be ordered with the
// earlier readers, the writer, and the later readers.
#pragma once

#include <warpwise/isa/ptx/remote.cuh>
#include <warpwise/sync/flags.cuh>

namespace warpwise {

/// What each byte of blank memory holds.
inline constexpr unsigned char blank_byte = 0xFF;

namespace detail {

inline constexpr uint32_t blank_word = ~0U;

template <class T>
using words_in = vec<uint32_t, sizeof(T) / 4>;

template <class T>
inline constexpr bool can_publish =
    is_bit_copyable_v<T> && (sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16);

template <class T, class Order>
WARPWISE_DEVICE void check_published(bool enabled, const void* pointer) {
  using access = ordered_options<Order>;
  static_assert(
      access::strength == order::relaxed && access::reach >= scope::device,
      "warpwise: a published value takes relaxed<scope::device>, or between devices relaxed<scope::system>");
  static_assert(can_publish<T>,
                "warpwise: a published value is trivially copyable, and has 4, 8 or 16 bytes");
  assert_accessible<load_options<option_of<address_space::global>>, sizeof(T)>(enabled, pointer);
}

}  // namespace detail

/// If `enabled`, one thread stores a value of 4, 8 or 16 bytes to blank global memory that is aligned to that size. A word of it that
/// is blank arrives with its lowest bit clear. For f32, f16 and bf16 that only turns one NaN into another.
template <class T, class Order>
WARPWISE_DEVICE void publish_if(detail::condition enabled, void* to, const T& value, Order) {
  detail::check_published<T, Order>(enabled.holds, to);
  if constexpr (detail::can_publish<T>) {
    auto words = detail::bit_cast<detail::words_in<T>>(value);
    WARPWISE_UNROLL
    for (detail::uint32_t& each : words) each = detail::min(each, detail::blank_word - 1);
    isa::store_words<detail::ordered_options<Order>::reach>(enabled.holds, to, words);
  }
}

/// Looks once at 4, 8 or 16 bytes of global memory that may not all be published yet. Unless `enabled`, it gives `fill`.
template <class T, class Order>
WARPWISE_DEVICE T peek_or(detail::condition enabled, const void* from, const T& fill, Order) {
  detail::check_published<T, Order>(enabled.holds, from);
  if constexpr (detail::can_publish<T>) {
    auto words = detail::bit_cast<detail::words_in<T>>(fill);
    isa::load_words<detail::ordered_options<Order>::reach>(enabled.holds, from, words);
    return detail::bit_cast<T>(words);
  } else {
    return fill;
  }
}

/// Whether no word of the value is blank. It may hold the results of many looks.
template <class T>
WARPWISE_DEVICE bool is_published(const T& value) {
  detail::uint32_t highest = 0;
  WARPWISE_UNROLL
  for (const detail::uint32_t each : detail::bit_cast<detail::words_in<T>>(value))
    highest = detail::max(highest, each);
  return highest != detail::blank_word;
}

/// Calls `look()`, which returns what some calls of `peek_or` have given, until all that is published. It may take `timeout_ns` and `cancel_if`.
template <class Look, class... Limits>
WARPWISE_DEVICE auto wait_until_published(Look look, Limits... limits) {
  static_assert((detail::is_limit<Limits> && ...), "warpwise: this wait takes only timeout_ns and cancel_if");
  using value = detail::remove_cv<detail::remove_reference<decltype(look())>>;
  detail::uninitialized<value> seen;
  const wait_status status =
      detail::poll([&] { return is_published(seen.value = look()); },
                   [&] {
                     WARPWISE_DETAIL_ASSERT(false, "gave up waiting for %d bytes to be published",
                                            static_cast<int>(sizeof(value)));
                   },
                   limits...);
  return wait_result<value>{status, seen.value};
}

}  // namespace warpwise
