// The loader makes the functions of NCCL lead here. Its header need not be installed, so its few types and numbers are spelt out where they are used.
#pragma once

#include <functional>

#include "api/entry.hpp"
#include "device/collectives/exchange.hpp"

namespace checker::api {

/// Like `run_call`, but returns an ncclResult_t.
int run_nccl_call(std::string_view name, const std::function<void(process&)>& body);

template <entry_name Name, auto Function>
struct nccl_entry;

template <entry_name Name, class... Arguments, void (*Function)(process&, Arguments...)>
struct nccl_entry<Name, Function> {
  static int call(Arguments... arguments) {
    return run_nccl_call(Name.text, [&](process& p) { Function(p, arguments...); });
  }
};

/// By ncclComm_t.
handle_table<void*, device::communicator>& communicators();

/// Between ncclGroupStart and ncclGroupEnd, these wait for the end. Otherwise they take effect at once. All the steps of one `round` come before any of the next,
/// so that one thread can stand for several ranks.
void add_to_group(process& p, device::exchange call);
void add_to_group(process& p, int round, std::function<void(process&)> step);

}  // namespace checker::api

#define NCCL_ENTRY(name, ...) EXPORT("warpwise_" name, checker::api::nccl_entry<name, __VA_ARGS__>::call)
