#include "device/registered_memory.hpp"

#include <algorithm>
#include <bit>

#include "host/mappings.hpp"
#include "host/page_guard.hpp"

namespace checker::device {

void registered_memory::add(machine::allocation& memory) {
  const host::byte_span whole{memory.address(), memory.size()};
  blind_spot unseen;
  for (const host::mapping& each : host::mappings_of(whole)) {
    if (!each.shared_object.empty()) unseen.shared_objects.push_back(each.shared_object);
    // What neither the host nor a device can write has no races.
    if (!each.is_writable) continue;
    host::byte_span watched = intersection(whole, each.pages);
    if (each.is_executable) {
      unseen.gap = "the host's own accesses to registered memory that may hold code. Register other memory";
      continue;
    }
    // A thread cannot take a signal while the top of its stack is closed.
    if (each.is_stack && pages_within(watched).bytes != watched.bytes) {
      unseen.gap =
          "the host's own accesses to pages of a stack that are only partly registered. Put that memory on "
          "the heap, or align it to 4,096 bytes";
      watched = pages_within(watched);
    }
    if (!watched.empty()) host::page_guard::instance().watch(watched, true);
  }
  unseen.memory = &memory;
  if (unseen.gap != nullptr || !unseen.shared_objects.empty())
    blind_spots_[whole.address] = std::move(unseen);
  // If the program frees it without a word, those pages are no longer ours to close.
  lifetimes_.try_emplace(whole.address, whole.address,
                         [whole] { host::page_guard::instance().unwatch(whole); });
}

void registered_memory::remove(const machine::allocation& memory) {
  blind_spots_.erase(memory.address());
  if (!lifetimes_.extract(memory.address()).mapped().freed_at())
    host::page_guard::instance().unwatch({memory.address(), memory.size()});
}

std::vector<std::string> registered_memory::take_gaps() {
  std::vector<std::string> gaps;
  for (auto& [address, each] : blind_spots_) {
    if (!each.memory->is_in_use) continue;
    if (each.gap != nullptr) gaps.emplace_back(each.gap);
    // Ever more seldom, since it has to look at every process.
    if (std::has_single_bit(++each.uses) &&
        std::ranges::any_of(each.shared_objects, host::is_mapped_by_other_process))
      gaps.emplace_back("other processes' accesses to registered memory that is shared with them");
  }
  return gaps;
}

void registered_memory::forget_uses() {
  for (auto& [address, each] : blind_spots_) each.memory->is_in_use = false;
}

}  // namespace checker::device
