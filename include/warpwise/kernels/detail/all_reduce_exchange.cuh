// How a block of an all-reduce swaps a row with the other ranks, and what it does when one of them fails.
//
// Every rank answers in every round of a slot. So a rank that has received a round knows that all others have finished the round before
// it, which is what packets need before they reuse their memory. A rank that has given up no longer knows that, and so sends nothing more.
// Copies carry no flags. For them the row's signature is released and acquired, and so stands for the whole row.
#pragma once

#include <warpwise/kernels/peer_workspaces.cuh>

namespace warpwise::kernels::detail {

/// What the host has settled about a call's exchange.
struct exchange_plan {
  peer_workspaces peers;
  all_reduce_layout layout;
  /// It is the same on all ranks if they make the same call.
  std::uint64_t signature;
  std::int64_t timeout_ns;
  bool sends_copies;
};

/// Packets double the bytes, while copies wait for a fence, which is one more trip to the peers. At some 250 GB/s that trip of about 2 µs
/// is worth this many bytes. It is an estimate, and has not been measured.
inline constexpr std::int64_t least_bytes_sent_as_copies = 512 << 10;

/// One thread's part in the exchange.
class row_exchange {
 public:
  /// Call it after the dependency wait.
  WARPWISE_DEVICE explicit row_exchange(const exchange_plan& plan)
      : plan_(plan),
        faults_(load(&recorded()->missing, relaxed<scope::device>) |
                load(&recorded()->mismatched, relaxed<scope::device>) << most_ranks) {}

  template <class Piece>
  WARPWISE_DEVICE void send(std::int64_t slot, const Piece& values) const {
    if (faults_ != 0) return;
    const packet_round round = round_of(slot).advance();
    const auto piece = reinterpret<all_reduce_layout::piece>(values);
    WARPWISE_NO_UNROLL
    for (int i = 1; i < plan_.peers.ranks; ++i) {
      // Each rank starts with its neighbour, so that the ranks do not all send to the same one at once.
      const int to = rank() + i - (rank() + i < plan_.peers.ranks ? 0 : plan_.peers.ranks);
      void* const theirs = plan_.peers.of_rank[to];
      if (plan_.sends_copies) {
        store(plan_.layout.copies(theirs, to, rank(), round) + slot, piece, space::global);
      } else {
        send_packet(plan_.layout.inbox(theirs, to, rank()), slot, piece, round, relaxed<scope::system>);
      }
    }
  }

  /// The block learns whether every rank has reached this row of the same call. A thread for each peer waits for its signature.
  template <class Block>
  WARPWISE_DEVICE void meet(Block& block, int place) {
    const int peer = block.rank(), first = place * most_ranks;
    if (plan_.sends_copies) sync(block);
    if (faults_ == 0 && peer < plan_.peers.ranks && peer != rank()) {
      if (plan_.sends_copies) fence(acq_rel<scope::system>);
      const packet_round round = all_reduce_layout::signature_rounds(own())[first + peer].advance();
      send_packet(all_reduce_layout::signatures(plan_.peers.of_rank[peer]), first + rank(), plan_.signature,
                  round, relaxed<scope::system>);
      const auto theirs = receive_packet(all_reduce_layout::signatures(own()), first + peer, round,
                                         relaxed<scope::system>, timeout_ns(plan_.timeout_ns));
      if (plan_.sends_copies) fence(acq_rel<scope::system>);
      if (!theirs) {
        faults_ = 1U << peer;
      } else if (theirs.value != plan_.signature) {
        faults_ = 1U << (most_ranks + peer);
      }
    }
    if (plan_.sends_copies) sync(block);
    faults_ = reduce(block, faults_, op::bit_or);
  }

  /// The sum of a slot's pieces, or NaN after a fault. All ranks add in the order of the ranks, and so get the same bits.
  template <class T, int N>
  WARPWISE_DEVICE vec<float, N> receive_sum(std::int64_t slot, const vec<T, N>& own_values) {
    const packet_round round = round_of(slot);
    auto sums = repeat<N>(-0.0F);
    WARPWISE_NO_UNROLL
    for (int from = 0; from < plan_.peers.ranks && faults_ == 0; ++from) {
      vec<T, N> values = own_values;
      if (from != rank() && plan_.sends_copies) {
        values = reinterpret<vec<T, N>>(
            load(plan_.layout.copies(own(), rank(), from, round) + slot, space::global));
      } else if (from != rank()) {
        const auto theirs = receive_packet(plan_.layout.inbox(own(), rank(), from), slot, round,
                                           relaxed<scope::system>, timeout_ns(plan_.timeout_ns));
        if (!theirs) faults_ = 1U << from;
        values = reinterpret<vec<T, N>>(theirs.value);
      }
      accumulate(sums, values);
    }
    return faults_ == 0 ? sums : repeat<N>(not_a_number);
  }

  /// Leaves the thread's faults in the workspace, for the host and for later calls.
  WARPWISE_DEVICE void record_faults() const {
    if (faults_ == 0) return;
    update(&recorded()->missing, faults_ % (1U << most_ranks), op::bit_or, relaxed<scope::device>);
    update(&recorded()->mismatched, faults_ >> most_ranks, op::bit_or, relaxed<scope::device>);
  }

 private:
  static constexpr int most_ranks = all_reduce_layout::most_ranks;
  static constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

  WARPWISE_DEVICE int rank() const { return plan_.peers.rank; }
  WARPWISE_DEVICE void* own() const { return plan_.peers.of_rank[rank()]; }
  WARPWISE_DEVICE packet_round& round_of(std::int64_t slot) const {
    return plan_.layout.slot_rounds(own(), plan_.sends_copies)[slot];
  }
  WARPWISE_DEVICE all_reduce_faults* recorded() const { return static_cast<all_reduce_faults*>(own()); }

  const exchange_plan& plan_;
  /// The missing ranks, and above them the mismatched ranks, in one word so that one reduction shares both.
  unsigned faults_;
};

}  // namespace warpwise::kernels::detail
