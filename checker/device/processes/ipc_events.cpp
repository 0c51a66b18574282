#include "device/processes/ipc_events.hpp"

#include <fmt/core.h>

#include "device/processes/peer_group.hpp"

namespace checker::device {

/// Both are in the common heap, and are never freed.
struct shared_recording {
  const member* by;
  /// Set once the work before it is done.
  std::optional<analysis::clock> known = {};
};

struct shared_event {
  const shared_recording* latest = nullptr;
};

void share_recording(platform& p, event& which) {
  if (which.shared == nullptr || !which.recorded) return;
  auto* const fresh = new shared_recording{&p.engine.peers->own};
  which.shared->latest = which.recording = fresh;
  const auto tell = [fresh](analysis::clock& known) { return fresh->known = known, true; };
  p.engine.work.submit({which.device, peer_call{tell}}, which.recorded, {});
}

void fetch_recording(platform& p, event& which) {
  if (which.shared == nullptr || which.recording == which.shared->latest) return;
  const shared_recording* const latest = which.recording = which.shared->latest;
  const auto learn = [latest](analysis::clock& known) {
    if (latest->known) known.join(*latest->known);
    return latest->known.has_value();
  };
  const auto describe = [latest] {
    return fmt::format("waits for the work of {} before its recording", latest->by->name);
  };
  p.make_room();
  which.captured_in = nullptr;
  which.recorded = p.engine.work.submit(
      {which.device, peer_call{learn, "an interprocess event", describe, host::capture_stack()}}, nullptr,
      {});
}

peer_handle export_event(platform& p, event& which) {
  require(which.is_for_processes, error::invalid_handle, "the event was not made with cudaEventInterprocess");
  peer_group& peers = p.join_peers(which.device);
  if (which.shared == nullptr) {
    which.shared = new shared_event;
    share_recording(p, which);
  }
  return export_handle(peers, peer_handle::kinds::event, which.shared);
}

std::shared_ptr<event> open_event(platform& p, int device, const peer_handle& handle) {
  auto opened = std::make_shared<event>();
  opened->device = device;
  opened->is_timed = false;
  opened->shared =
      static_cast<shared_event*>(import_handle(p.join_peers(device), peer_handle::kinds::event, handle));
  return opened;
}

}  // namespace checker::device
