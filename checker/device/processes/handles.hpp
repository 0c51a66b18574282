// What a program passes to another process, in an IPC handle or in a file, to stand for something in the common heap.
#pragma once

#include <cstdint>

namespace checker::device {

class peer_group;

struct peer_handle {
  enum class kinds : std::uint64_t { none, allocation = 0x7777'6970'636d'656d, event, physical_memory };

  kinds kind;
  std::uint64_t generation;
  void* target;
};

peer_handle export_handle(peer_group& peers, peer_handle::kinds kind, void* target);
/// Throws `failure` unless it is a handle of that kind whose target is still there.
void* import_handle(peer_group& peers, peer_handle::kinds kind, const peer_handle& given);

}  // namespace checker::device
