// What lies where in the workspace of an all-reduce.
//
// A row travels in pieces of 16 bytes. Each piece goes through a slot, which has an inbox for every other rank, and counts its own rounds.
// So a slot's pieces are sent in every round that it counts, and calls of any shapes and types may follow each other with nothing cleared
// between them. A place is the slots of one row. The rows of a call take turns in the places.
//
// A small call sends its pieces as packets, and a large one as plain copies. Copies have inboxes and rounds of their own, since their bytes
// could be taken for a packet's flag.
//
// With each row the ranks also swap a signature of the call. The signatures lie before the slots, so that their addresses are the same
// even if the ranks disagree about everything else.
#pragma once

#include <warpwise/exchange/packets.cuh>
#include <warpwise/kernels/detail/launching.cuh>

namespace warpwise::kernels::detail {

class all_reduce_layout {
 public:
  static constexpr int most_ranks = 8, most_places = 128, piece_bytes = 16;
  using piece = vec<unsigned, piece_bytes / 4>;

  template <class T>
  static constexpr std::int64_t pieces_in(std::int64_t columns) {
    return divide_up(columns, piece_bytes / sizeof(T));
  }

  static constexpr std::size_t bytes_for(int ranks, std::int64_t slots) {
    return inboxes_offset + slots * slot_bytes(ranks);
  }

  all_reduce_layout(int ranks, std::size_t bytes)
      : ranks_(ranks),
        slots_(bytes < inboxes_offset
                   ? 0
                   : static_cast<std::int64_t>(bytes - inboxes_offset) / slot_bytes(ranks)) {}

  std::int64_t slots() const { return slots_; }

  /// A signature's index is `place * most_ranks + sender`.
  WARPWISE_HOST_DEVICE static packet_buffer<std::uint64_t> signatures(void* workspace) {
    return {static_cast<char*>(workspace) + signatures_offset, signature_count};
  }

  /// A round's index is `place * most_ranks + peer`.
  WARPWISE_HOST_DEVICE static packet_round* signature_rounds(void* workspace) {
    return reinterpret_cast<packet_round*>(static_cast<char*>(workspace) + signature_rounds_offset);
  }

  /// A packet for each slot, in the receiver's workspace.
  WARPWISE_HOST_DEVICE packet_buffer<piece> inbox(void* workspace, int receiver, int sender) const {
    return {after_inboxes(workspace, sender < receiver ? sender : sender - 1), slots_};
  }

  /// A copy for each slot, in the receiver's workspace. Odd and even rounds take turns in two such inboxes.
  WARPWISE_HOST_DEVICE piece* copies(void* workspace, int receiver, int sender, packet_round round) const {
    return after_copies(workspace,
                        2 * (sender < receiver ? sender : sender - 1) + static_cast<int>(round.number % 2));
  }

  /// A round for each slot.
  WARPWISE_HOST_DEVICE packet_round* slot_rounds(void* workspace, bool of_copies) const {
    return reinterpret_cast<packet_round*>(after_copies(workspace, 2 * (ranks_ - 1))) +
           (of_copies ? slots_ : 0);
  }

 private:
  static constexpr int signature_count = most_places * most_ranks;
  /// The `all_reduce_faults` come first.
  static constexpr std::size_t signature_rounds_offset = 128;
  static constexpr std::size_t signatures_offset =
      signature_rounds_offset + signature_count * sizeof(packet_round);
  static constexpr std::size_t inboxes_offset =
      signatures_offset + packet_buffer<std::uint64_t>::bytes_for(signature_count);

  static constexpr std::int64_t slot_bytes(int ranks) {
    return packet_buffer<piece>::bytes_for(ranks - 1) +
           2 * ((ranks - 1) * sizeof(piece) + sizeof(packet_round));
  }

  WARPWISE_HOST_DEVICE char* after_inboxes(void* workspace, int count) const {
    return static_cast<char*>(workspace) + inboxes_offset + count * packet_buffer<piece>::bytes_for(slots_);
  }

  WARPWISE_HOST_DEVICE piece* after_copies(void* workspace, int count) const {
    return reinterpret_cast<piece*>(after_inboxes(workspace, ranks_ - 1)) + count * slots_;
  }

  int ranks_;
  std::int64_t slots_;
};

}  // namespace warpwise::kernels::detail
