#include "api/nccl/nccl_entry.hpp"

#include <fmt/core.h>

#include "api/own_symbol.hpp"
#include "ptx/errors.hpp"

namespace checker::api {
namespace {

struct nccl_result {
  int code;
  const char* name;
};

constexpr nccl_result nccl_cuda_error{1, "ncclUnhandledCudaError"},
    nccl_invalid_argument{4, "ncclInvalidArgument"}, nccl_invalid_usage{5, "ncclInvalidUsage"};

struct nccl_group {
  int depth = 0;
  std::vector<device::exchange> exchanges;
  std::multimap<int, std::function<void(process&)>> steps;
};

/// Null outside a group.
thread_local constinit nccl_group* open_nccl_group = nullptr;
thread_local constinit const char* unwritten_nccl_call = nullptr;

std::string& last_nccl_error() {
  static auto* const text = new std::string;
  return *text;
}

void start_nccl_group(process&) {
  if (open_nccl_group == nullptr) open_nccl_group = new nccl_group;
  ++open_nccl_group->depth;
}

void end_nccl_group(process& p) {
  require(open_nccl_group != nullptr, error::illegal_state, "no group has been started");
  if (--open_nccl_group->depth != 0) return;
  const std::unique_ptr<nccl_group> ended(std::exchange(open_nccl_group, nullptr));
  for (const auto& [round, step] : ended->steps) step(p);
  device::submit_group(p, ended->exchanges);
}

const char* get_last_nccl_error() { return last_nccl_error().c_str(); }

int refuse_nccl_call() {
  return run_nccl_call(unwritten_nccl_call, [](process&) {
    throw refusal(
        fmt::format("the program calls {}, which is not simulated. Of NCCL, only communicators, collectives, "
                    "sends and receives are. "
                    "Leave the tests that need it out of the checked run",
                    unwritten_nccl_call));
  });
}

/// What a function of NCCL is to lead to.
void* nccl_function(const char* name) {
  if (void* ours = own_symbol(std::string("warpwise_") + name)) return ours;
  unwritten_nccl_call = name;
  return reinterpret_cast<void*>(refuse_nccl_call);
}

}  // namespace

int run_nccl_call(std::string_view name, const std::function<void(process&)>& body) {
  int code = 0;
  const bool has_ended = run_aside([&](process& p) {
    this_thread.style = {};
    p.is_initialised = true;
    try {
      p.expect_devices();
      body(p);
    } catch (const device::failure& failure) {
      const nccl_result result = failure.cause == error::invalid_value   ? nccl_invalid_argument
                                 : failure.cause == error::illegal_state ? nccl_invalid_usage
                                                                         : nccl_cuda_error;
      last_nccl_error() = fmt::format("{} returned {}{}{}", name, result.name,
                                      failure.reason.empty() ? "" : ", since ", failure.reason);
      if (p.failed_calls.insert(last_nccl_error()).second) p.folder.note_failed_call(last_nccl_error());
      code = result.code;
    }
  });
  return has_ended ? code : nccl_cuda_error.code;
}

handle_table<void*, device::communicator>& communicators() {
  static auto* const all = new handle_table<void*, device::communicator>;
  return *all;
}

void add_to_group(process& p, device::exchange call) {
  open_nccl_group != nullptr ? open_nccl_group->exchanges.push_back(std::move(call))
                             : device::submit_group(p, {call});
}

void add_to_group(process& p, int round, std::function<void(process&)> step) {
  open_nccl_group != nullptr ? static_cast<void>(open_nccl_group->steps.emplace(round, std::move(step)))
                             : step(p);
}

NCCL_ENTRY("ncclGroupStart", start_nccl_group)
NCCL_ENTRY("ncclGroupEnd", end_nccl_group)
EXPORT("warpwise_ncclGetLastError", get_last_nccl_error)
EXPORT("warpwise_nccl_function", nccl_function)

}  // namespace checker::api
