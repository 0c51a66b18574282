// NCCL's communicators and memory. A configuration only tunes NCCL, so it is ignored, and every call blocks.
#include <chrono>

#include <fmt/core.h>
#include <unistd.h>

#include "api/nccl/nccl_entry.hpp"

namespace checker::api::nccl_communicator_calls {
namespace {

using device::communicator;

struct unique_id {
  std::array<char, 128> text;
};

enum rounds { splitting, waiting_for_team };

std::string fresh_id() {
  return fmt::format("{}-{}", getpid(), std::chrono::steady_clock::now().time_since_epoch().count());
}

/// It must not start the driver, since a program may then fork, and give each child its own devices.
int get_unique_id(unique_id* id) {
  constexpr int invalid_argument = 4;
  if (id == nullptr) return invalid_argument;
  *id = {};
  std::ranges::copy(fresh_id(), id->text.begin());
  return 0;
}

void start_rank(process& p, void** handle, int size, unique_id id, int rank) {
  const auto fresh = std::make_shared<communicator>();
  require(handle != nullptr);
  fresh->join(p, {id.text.data(), id.text.size()}, size, rank, p.current_context());
  *handle = communicators().add(fresh);
  add_to_group(p, waiting_for_team, [fresh](process& own) {
    // If this process has several ranks, none of them names it.
    if (communicators().size() == 1) own.engine.set_rank(fresh->rank);
    fresh->wait_for_team(own);
  });
}

void start_rank_from_many_ids(process& p, void** handle, int size, int rank, int, const unique_id* ids) {
  start_rank(p, handle, size, given(ids), rank);
}

void start_all(process& p, void** handles, int size, const int* devices) {
  const std::string id = fresh_id();
  for (int rank = 0; rank < size; ++rank) {
    const auto fresh = std::make_shared<communicator>();
    fresh->join(p, id, size, rank, p.start_primary_for_runtime(devices != nullptr ? devices[rank] : rank));
    (&given(handles))[rank] = communicators().add(fresh);
  }
  for (int rank = 0; rank < size; ++rank) communicators().at(handles[rank])->wait_for_team(p);
}

void split(process& p, void* whole_handle, int colour, int key, void** handle) {
  const std::shared_ptr<communicator> whole = communicators().at(whole_handle),
                                      part = std::make_shared<communicator>();
  given(handle) = colour >= 0 ? communicators().add(part) : nullptr;
  const std::uint64_t number = whole->offer_split(colour, key);
  add_to_group(p, splitting, [=](process& own) { whole->finish_split(own, number, *part); });
  if (colour >= 0) add_to_group(p, waiting_for_team, [part](process& own) { part->wait_for_team(own); });
}

void finalise(process& p, void* handle) {
  const std::vector<device::operation_ptr> last = communicators().at(handle)->last_operations;
  for (const device::operation_ptr& each : last) p.engine.wait([&] { return each->done; });
}

void destroy(process& p, void* handle) {
  if (handle == nullptr) return;
  finalise(p, handle);
  communicators().remove(handle);
}

void abort(process& p, void* handle) {
  if (handle == nullptr) return;
  // Work runs late here. What a GPU would have finished by now must still be done, since other ranks wait for it.
  p.engine.catch_up(device::host_calls::held);
  communicators().at(handle)->is_aborted = true;
  communicators().remove(handle);
}

void get_error(process&, void* handle, int* result) {
  communicators().at(handle);
  given(result) = 0;
}

const communicator& member_of(void* handle) {
  const communicator& found = *communicators().at(handle);
  require(found.team != nullptr, error::illegal_state, "the group that makes the communicator has not ended");
  return found;
}

void count_ranks(process&, void* handle, int* count) { given(count) = member_of(handle).team->size; }
void get_rank(process&, void* handle, int* rank) { given(rank) = member_of(handle).rank; }
void get_device(process&, void* handle, int* device) { given(device) = member_of(handle).owner->device; }

void register_buffer(process&, void*, void* buffer, std::size_t, void** registration) {
  given(registration) = buffer;
}

void allocate(process& p, void** pointer, std::size_t bytes) {
  given(pointer) = device::allocate(p, p.current_context(), bytes, machine::memory_kind::device);
}

void release(process& p, void* pointer) {
  if (pointer != nullptr) device::free_when_idle(p, pointer, {machine::memory_kind::device});
}

}  // namespace

EXPORT("warpwise_ncclGetUniqueId", get_unique_id)
NCCL_ENTRY("ncclCommInitRank", start_rank)
NCCL_ENTRY("ncclCommInitRankConfig", start_rank)
NCCL_ENTRY("ncclCommInitRankScalable", start_rank_from_many_ids)
NCCL_ENTRY("ncclCommInitAll", start_all)
NCCL_ENTRY("ncclCommSplit", split)
NCCL_ENTRY("ncclCommFinalize", finalise)
NCCL_ENTRY("ncclCommDestroy", destroy)
NCCL_ENTRY("ncclCommAbort", abort)
NCCL_ENTRY("ncclCommGetAsyncError", get_error)
NCCL_ENTRY("ncclCommCount", count_ranks)
NCCL_ENTRY("ncclCommUserRank", get_rank)
NCCL_ENTRY("ncclCommCuDevice", get_device)
NCCL_ENTRY("ncclCommRegister", register_buffer)
NCCL_ENTRY("ncclCommDeregister", accept_hint)
NCCL_ENTRY("ncclMemAlloc", allocate)
NCCL_ENTRY("ncclMemFree", release)

}  // namespace checker::api::nccl_communicator_calls
