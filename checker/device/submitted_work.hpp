// What a stream can be asked to do.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/order/clock.hpp"
#include "analysis/order/host_range.hpp"
#include "device/errors.hpp"
#include "host/call_stack.hpp"
#include "machine/grid.hpp"

namespace checker::device {

struct kernel_call {
  const machine::program* code = nullptr;
  machine::launch_shape shape;
  std::vector<std::byte> parameters;
  bool cooperative = false;
  /// It may start once the kernel before it has triggered.
  bool may_overlap = false;
};

/// A copy, a memset, a free or a product of matrices, which happens at once when its turn comes.
struct memory_call {
  std::function<void()> run;
  std::string name = {};
  std::vector<analysis::host_range> ranges = {};
  host::call_stack called_from = {};
  /// The pools' pieces that it uses, each with the first of its ranges there.
  std::vector<std::pair<machine::piece_ptr, analysis::host_range>> pieces = {};
  machine::u64 pool_time = 0;
  /// Gives a call that runs straight after this one, and whose addresses only this one could read.
  std::function<memory_call(const memory_call&)> then = {};
};

struct host_call {
  /// Is told whether the device has failed.
  std::function<void(error)> run;
  /// The address of the program's function.
  std::uintptr_t function = 0;
};

/// A step that tells other processes of what has happened, or that waits for them.
struct peer_call {
  /// It is tried at each step until it returns true. It is given what the task knows, and may add to that.
  std::function<bool(analysis::clock& known)> try_to_finish;
  /// For the report of a hang: "ncclRecv", and "waits for rank 1".
  std::string name = {};
  std::function<std::string()> describe_wait = {};
  host::call_stack called_from = {};
};

struct stream;

/// Only in a graph. It stands for whatever it submits to the stream that it is given, at each launch.
struct replayed_call {
  std::function<void(const std::shared_ptr<stream>&)> submit;
};

struct submitted_work {
  int device = 0;
  /// Nothing, for a task that only marks a place in the order.
  std::variant<std::monostate, kernel_call, memory_call, host_call, peer_call, replayed_call> what = {};
  /// As a report counts them.
  machine::u64 stream = 0;

  const kernel_call* kernel() const { return std::get_if<kernel_call>(&what); }
};

/// For findings: a call that has submitted a task, and an access or a call that one of the host's threads makes itself.
report::site site_of_call(std::string name, std::string action, const submitted_work& sent,
                          const host::call_stack& at);
report::site site_of_host(std::string action, const host::call_stack& at);

}  // namespace checker::device
