// What the ranks of one NCCL communicator keep between them, in the common heap.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/order/clock.hpp"
#include "host/call_stack.hpp"
#include "ptx/types.hpp"

namespace checker::device {

enum class exchange_kind {
  all_reduce,
  reduce,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  broadcast,
  all_to_all,
  send,
  receive
};

/// The first five are in NCCL's order.
enum class reduction { sum, product, maximum, minimum, average, scaled_sum, none };

/// What one rank says of an exchange, on which the others must agree.
struct exchange_terms {
  exchange_kind kind;
  ptx::type element;
  /// As NCCL's call counts them.
  std::uint64_t count;
  device::reduction reduction = reduction::none;
  /// The root, or the other end of a send or a receive. 0 if there is neither.
  int partner = 0;
  /// For `scaled_sum`. It is each rank's own.
  double scale = 1;

  std::uint64_t bytes() const { return count * element.bytes(); }
};

/// Bytes of device memory. `unwritten` is empty, or has a mark for each as in unwritten_marks.hpp.
struct payload {
  std::vector<std::byte> bytes;
  std::vector<std::uint8_t> unwritten = {};
};

/// One exchange, from when its first rank starts it until its last has finished.
struct meeting {
  struct part {
    exchange_terms terms;
    payload data;
    /// What the rank's stream knew once it had read the data.
    analysis::clock known;
    report::submission sent;
    host::portable_stack called_from;
  };

  /// By rank. A send is 0, and its receive 1.
  std::map<int, part> parts;
  std::optional<payload> reduced;
  std::size_t finished = 0;
};

struct team {
  int size = 0;
  /// For each rank that has joined, the number of its device.
  std::map<int, int> devices;
  /// By the sender, the receiver and the number of earlier exchanges between them. For a collective, the first two are -1.
  std::map<std::tuple<int, int, std::uint64_t>, meeting> meetings;
  /// For each call of ncclCommSplit, each rank's colour and key.
  std::map<std::uint64_t, std::map<int, std::pair<int, int>>> splits;
};

}  // namespace checker::device
