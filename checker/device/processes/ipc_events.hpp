// Events that pass between processes by CUDA IPC.
#pragma once

#include "device/platform.hpp"

namespace checker::device {

peer_handle export_event(platform& p, event& which);
std::shared_ptr<event> open_event(platform& p, int device, const peer_handle& handle);

/// After this process has recorded a shared event.
void share_recording(platform& p, event& which);
/// Before a shared event is waited for or queried. It makes `recorded` stand for the last recording by any process.
void fetch_recording(platform& p, event& which);

}  // namespace checker::device
