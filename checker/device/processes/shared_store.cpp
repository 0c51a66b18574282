#include "device/processes/shared_store.hpp"

#include "host/common_heap.hpp"

namespace checker::device {

shared_store* shared_store::take(machine::allocation& memory, machine::u64 physical, int device_number) {
  std::byte* const bytes =
      host::common_heap::allocate_pages(machine::allocation::bytes_of_store(memory.size()));
  memory.share(bytes);
  // It is never deleted, so that a stale handle still leads to it.
  return new shared_store{bytes, memory.size(), physical, device_number};
}

void shared_store::release() {
  if (--users == 0) host::common_heap::free_pages(bytes, machine::allocation::bytes_of_store(size));
}

}  // namespace checker::device
