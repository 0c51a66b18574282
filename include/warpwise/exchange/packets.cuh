// Packets carry their flag in the same atomic word as their data, so a value arrives in one trip to memory and needs no fence. Half of
// their bytes are flags, and they order no other memory.
//
// The flag is the number of a round, which sender and receiver each count in global memory of their own. So nothing is ever cleared,
// and a replayed graph goes on where it left off. Rounds take turns in two places: a sender may start a round once the receiver has
// finished the one before the last, which an answer in each round proves.
#pragma once

#include <warpwise/isa/ptx/remote.cuh>
#include <warpwise/sync/flags.cuh>

namespace warpwise {
namespace detail {
template <class T, class... Options>
struct packet_access;
}  // namespace detail

/// Zero it once. Each packet that it numbers is sent in every round, or else at least once in 2^32 - 2.
struct packet_round {
  unsigned number;  ///< 0 before the first round.

  /// Moves on to the next round, and returns it.
  WARPWISE_HOST_DEVICE constexpr packet_round advance() {
    // No round is 0, as fresh memory is; and odd and even still take turns.
    number = number == ~0U ? 2 : number + 1;
    return *this;
  }
};

/// Places for `count` values of T. It refers to `bytes_for(count)` of the receiver's global memory, aligned to 16 and zeroed once.
template <class T>
class packet_buffer {
  static_assert(is_bit_copyable_v<T> && !detail::is_const<T>,
                "warpwise: a packet holds a trivially copyable value");

 public:
  /// The memory that it needs.
  WARPWISE_HOST_DEVICE static constexpr detail::size_t bytes_for(detail::int64_t count) {
    return 2 * count * pairs * 16;
  }

  packet_buffer() = default;
  /// The sender and the receiver each make one, with the same count.
  WARPWISE_HOST_DEVICE constexpr packet_buffer(void* memory, detail::int64_t count)
      : memory_(memory), count_(count) {}

  /// How many packets it holds.
  WARPWISE_HOST_DEVICE constexpr detail::int64_t size() const { return count_; }

 private:
  template <class, class...>
  friend struct detail::packet_access;

  /// Each word has 4 bytes of the value. They move in pairs.
  static constexpr int pairs = (sizeof(T) + 7) / 8;

  void* memory_;
  detail::int64_t count_;
};

namespace detail {

template <class T, class... Options>
struct packet_access {
  using access = typename without_limits<ordered_options<>, Options...>::type;
  static_assert(access::strength == order::relaxed && access::reach >= scope::device &&
                    access::space != address_space::shared,
                "warpwise: a packet takes relaxed<scope::device>, or between devices relaxed<scope::system>");
  static constexpr int pairs = packet_buffer<T>::pairs;
  using payload = vec<uint32_t, 2 * pairs>;

  /// Neighbouring indices are neighbours in memory, so that a warp's accesses are contiguous.
  WARPWISE_DEVICE static char* place(const packet_buffer<T>& buffer, int64_t index, packet_round round,
                                     int pair) {
    WARPWISE_DETAIL_ASSERT(index >= 0 && index < buffer.count_, "a buffer of %lld packets has no index %lld",
                           buffer.count_, index);
    WARPWISE_DETAIL_ASSERT(round.number != 0, "a packet's round is %u; take it from advance()", round.number);
    assert_accessible<load_options<option_of<address_space::global>>, 16>(true, buffer.memory_);
    return static_cast<char*>(buffer.memory_) +
           ((round.number % 2 * pairs + pair) * buffer.count_ + index) * 16;
  }
};

}  // namespace detail

/// One thread sends a value, and does not wait. Takes `relaxed<scope::device>`, or between devices `relaxed<scope::system>`.
template <class T, class Order>
WARPWISE_DEVICE void send_packet(const packet_buffer<T>& to, detail::int64_t index,
                                 const detail::non_deduced<T>& value, packet_round round, Order) {
  using packet = detail::packet_access<T, Order>;
  typename packet::payload data{};
  detail::insert_bytes<0>(data, value);
  WARPWISE_UNROLL
  for (int i = 0; i < packet::pairs; ++i) {
    const vec<detail::uint32_t, 4> words{data[2 * i], round.number, data[2 * i + 1], round.number};
    isa::store_two_words<packet::access::reach>(packet::place(to, index, round, i),
                                                detail::bit_cast<vec<detail::uint64_t, 2>>(words));
  }
}

/// Waits for that round's value. Takes the sender's order, and may take `timeout_ns` and `cancel_if`; if one of those ends the wait, the
/// value means nothing, and the call may be repeated.
template <class T, class... Options>
WARPWISE_DEVICE wait_result<T> receive_packet(const packet_buffer<T>& from, detail::int64_t index,
                                              packet_round round, Options... options) {
  using packet = detail::packet_access<T, Options...>;
  typename packet::payload data;
  unsigned differences = 0;
  const auto has_come = [&] {
    differences = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < packet::pairs; ++i) {
      const auto words = detail::bit_cast<vec<detail::uint32_t, 4>>(
          isa::load_two_words<packet::access::reach>(packet::place(from, index, round, i)));
      data[2 * i] = words[0];
      data[2 * i + 1] = words[2];
      differences |= (words[1] ^ round.number) | (words[3] ^ round.number);
    }
    return differences == 0;
  };
  const auto give_up = [&] {
    WARPWISE_DETAIL_ASSERT(false, "gave up waiting for round %u of packet %lld, which is of round %u",
                           round.number, index, round.number ^ differences);
  };
  const wait_status status = detail::poll(has_come, give_up, options...);
  return {status, detail::extract_bytes<T, 0>(data)};
}

}  // namespace warpwise
