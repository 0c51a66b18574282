#include "device/platform.hpp"

#include <mutex>
#include <utility>

#include <unistd.h>

#include "device/processes/peer_group.hpp"

namespace checker::device {
namespace {

/// A GPU's queues hold the host back too.
constexpr std::size_t most_pending_tasks = 4096;

}  // namespace

platform::platform(const report::run_folder& folder, const report::settings& chosen)
    : engine(folder, chosen), kept_ptx(chosen.scratch_folder, chosen.cache_folder) {
  for (int device = 0; device < model.devices; ++device) {
    context& primary = *primaries_.emplace_back(&create_context(device));
    primary.is_primary = true;
    primary.is_active = false;
  }
}

int platform::valid_device(int device) const {
  require(device >= 0 && device < model.devices, error::invalid_device);
  return device;
}

int platform::healthy(int device) {
  const error cause = engine.work.sticky_error(device);
  require(cause == error::none, cause);
  return device;
}

context& platform::create_context(int device) {
  valid_device(device);
  context& fresh = contexts_.emplace_back();
  fresh.device = device;
  fresh.id = contexts_.size();
  fresh.is_active = true;
  fresh.legacy_stream = streams.create(fresh);
  return fresh;
}

context* platform::find_context(const void* address) {
  const auto found = std::ranges::find_if(contexts_, [&](const context& each) { return &each == address; });
  return found != contexts_.end() ? &*found : nullptr;
}

void platform::end_context(context& which) {
  const int device = which.device;
  streams.forbid_any_capture(which);
  // That a kernel has failed is no error here, so this is not `synchronise`.
  const operation_ptr end = engine.work.submit({device}, nullptr, streams.last_operations(which));
  engine.wait([&] { return end->done; });
  engine.work.tell_host(*end);

  ipc.close_all_of(which);
  which.is_active = false;
  which.settings = {};
  for (auto next = owners_.begin(); next != owners_.end();) {
    const auto& [address, held] = *next++;
    if (held.owner == &which && !held.usage) release(address);
  }
  if (std::ranges::any_of(contexts_, [&](const context& c) { return c.device == device && c.is_active; }))
    return;
  engine.work.sticky_error(device) = error::none;
  code.forget_device(device);
  memory.release_variables(device);
  std::erase_if(peers, [&](const auto& pair) { return pair.first == device || pair.second == device; });
}

void platform::set_owner(machine::u64 address, context& owner, std::shared_ptr<memory_usage> usage) {
  if (usage) usage->highest = std::max(usage->highest, usage->now += memory.find(address)->size());
  owners_[address] = {&owner, std::move(usage)};
}

context& platform::owner_of(const machine::allocation& which) {
  const auto found = owners_.find(which.address());
  return found != owners_.end() ? *found->second.owner : primary_context(std::max(which.device(), 0));
}

bool platform::is_of_pool(machine::u64 address) const {
  const auto found = owners_.find(address);
  return found != owners_.end() && found->second.usage;
}

void platform::release(machine::u64 address) {
  ipc.before_free(address);
  const auto held = owners_.extract(address);
  if (!held) return;
  const machine::allocation& ending = *memory.find(address);
  if (held.mapped().usage) held.mapped().usage->now -= ending.size();
  memory.release(ending);
}

peer_group& platform::join_peers(int device) {
  make_room();
  return engine.join_peers(device);
}

void platform::wait_for_peers(int device, std::string name, std::function<bool()> is_over,
                              std::function<std::string()> describe_wait) {
  if (is_over()) return;
  make_room();
  peer_call wait{[is_over = std::move(is_over)](analysis::clock&) { return is_over(); }, std::move(name),
                 std::move(describe_wait), host::capture_stack()};
  wait_unobserved(engine.work.submit({device, std::move(wait)}, nullptr, {}));
}

void platform::make_room() {
  // Again after it has run, since a later handler may launch kernels too.
  if (submitting_process_ == 0) {
    submitting_process_ = getpid();
    on_exit([](int, void* self) { static_cast<platform*>(self)->finish_at_exit(); }, this);
  }
  engine.wait([&] { return engine.work.pending() < most_pending_tasks; });
}

operation_ptr platform::submit(stream& s, submitted_work work) {
  make_room();
  return streams.submit(s, std::move(work));
}

void platform::synchronise(const operation_ptr& op) {
  if (!op) return;
  if (!op->done && engine.work.has_kernels()) engine.let_other_threads_submit();
  engine.wait([op] { return op->done; });
  engine.work.tell_host(*op);
  healthy(op->work.device);
}

void platform::synchronise(context& which) {
  synchronise(engine.work.submit({which.device}, nullptr, streams.last_operations(which)));
}

void platform::wait_unobserved(const operation_ptr& op) {
  engine.wait([op] { return op->done; });
  healthy(op->work.device);
}

operation_ptr platform::after_all_on(int device, memory_call then) {
  std::vector<operation_ptr> ends;
  for (const context& each : contexts_) {
    if (each.device == device) std::ranges::copy(streams.last_operations(each), std::back_inserter(ends));
  }
  return engine.work.submit({device, std::move(then)}, nullptr, std::move(ends));
}

operation_ptr platform::after_all(int device, memory_call then) {
  std::vector<operation_ptr> ends;
  for (const context& each : contexts_)
    std::ranges::copy(streams.last_operations(each), std::back_inserter(ends));
  return engine.work.submit({device, std::move(then)}, nullptr, std::move(ends));
}

bool platform::query(const operation_ptr& op) {
  if (op && !op->done && engine.work.has_kernels()) engine.let_other_threads_submit();
  return !(op && engine.watch.is_too_soon_to_ask(*op)) && is_done_soon(op);
}

bool platform::is_done_soon(const operation_ptr& op) {
  if (op && !engine.poll([&] { return op->done; })) return false;
  synchronise(op);
  return true;
}

void platform::finish_at_exit() {
  if (submitting_process_ != getpid()) return;
  const std::scoped_lock held(engine.lock);
  engine.work.skip_host_calls();
  engine.watch.take_last_look();
  // Other processes may wait for any of its work.
  engine.wait(
      [&] { return engine.peers != nullptr ? engine.work.pending() == 0 : !engine.work.has_kernels(); });
  if (engine.peers != nullptr) {
    ipc.before_exit();
    engine.peers->own.has_left = true;
    engine.peers->own.ended_at = wall_clock::now();
    engine.peers->messages.note_sending();
  }
  engine.watch.note_gaps();
  submitting_process_ = 0;
}

}  // namespace checker::device
