#include "device/processes/handles.hpp"

#include "device/processes/peer_group.hpp"

namespace checker::device {

peer_handle export_handle(peer_group& peers, peer_handle::kinds kind, void* target) {
  peers.common.exported.insert(target);
  peers.publish();
  peers.messages.note_sending();
  return {kind, peers.common.generation, target};
}

void* import_handle(peer_group& peers, peer_handle::kinds kind, const peer_handle& given) {
  require(given.kind == kind, error::invalid_value, "that is no handle of this kind");
  require(given.generation == peers.common.generation && peers.common.exported.contains(given.target),
          error::invalid_handle, "the process that made the handle has ended");
  peers.bury_the_dead();
  peers.messages.note_received();
  return given.target;
}

}  // namespace checker::device
