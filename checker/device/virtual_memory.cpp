#include "device/virtual_memory.hpp"

#include <utility>

#include "device/errors.hpp"
#include "machine/device_model.hpp"
#include "ptx/errors.hpp"

namespace checker::device {

using machine::u64;

u64 virtual_memory::reserve(u64 size, u64 alignment) {
  require(size != 0 && size % granularity == 0 && (alignment & (alignment - 1)) == 0);
  const std::shared_ptr<machine::allocation> range = memory_.reserve(size, std::max(alignment, granularity));
  require(range != nullptr, error::out_of_memory);
  reservations_.emplace(range->address(), reservation{range});
  return range->address();
}

void virtual_memory::unreserve(u64 address, u64 size) {
  const reservation& r = holder_of(address, size);
  require(r.range->size() == size && r.mappings.empty());
  reservations_.erase(address);
}

std::shared_ptr<physical_memory> virtual_memory::create(u64 size, int device) try {
  require(size != 0 && size % granularity == 0);
  require(size <= machine::device_model::memory_bytes, error::out_of_memory);
  return std::make_shared<physical_memory>(physical_memory{
      std::make_unique<machine::allocation>(machine::memory_kind::device, 0, size, device, "")});
} catch (const std::bad_alloc&) {
  throw failure{error::out_of_memory};
}

virtual_memory::reservation& virtual_memory::holder_of(u64 address, u64 size) {
  const auto after = reservations_.upper_bound(address);
  require(after != reservations_.begin() && std::prev(after)->second.range->holds(address, size));
  return std::prev(after)->second;
}

virtual_memory::mapping& virtual_memory::mapping_at(u64 address) {
  auto& mappings = holder_of(address, 1).mappings;
  const auto after = mappings.upper_bound(address);
  require(after != mappings.begin() && address - std::prev(after)->first < std::prev(after)->second.size());
  return std::prev(after)->second;
}

std::vector<u64> virtual_memory::covering(const reservation& r, u64 address, u64 size) {
  std::vector<u64> starts;
  u64 next = address;
  for (; next < address + size; next += r.mappings.at(next).size()) {
    require(r.mappings.contains(next));
    starts.push_back(next);
  }
  require(size != 0 && next == address + size);
  return starts;
}

void virtual_memory::map(u64 address, u64 size, std::shared_ptr<physical_memory> what) {
  reservation& r = holder_of(address, size);
  require(address % granularity == 0 && size != 0 && size % granularity == 0);
  require(size == what->store->size(), error::not_supported);
  const auto after = r.mappings.lower_bound(address + size);
  require(after == r.mappings.begin() ||
          std::prev(after)->first + std::prev(after)->second.size() <= address);
  if (what->is_mapped) {
    throw refusal(
        "memory that is mapped at two addresses at once is not simulated, as races between the two would go "
        "unseen. Run that part on a GPU");
  }
  what->is_mapped = true;
  what->store->move_pages(0, size, *r.range, address);
  r.mappings.emplace(address, mapping{std::move(what)});
}

void virtual_memory::unmap(u64 address, u64 size) {
  reservation& r = holder_of(address, size);
  for (const u64 start : covering(r, address, size)) {
    physical_memory& leaving = *r.mappings.at(start).memory;
    r.range->move_pages(start, leaving.store->size(), *leaving.store, 0);
    leaving.is_mapped = false;
    r.mappings.erase(start);
  }
  rebuild_views(r);
}

const std::shared_ptr<physical_memory>& virtual_memory::mapped_at(u64 address) {
  return mapping_at(address).memory;
}

machine::access_rights virtual_memory::access_at(u64 address) { return mapping_at(address).rights; }

void virtual_memory::set_access(u64 address, u64 size, int device, bool reads, bool writes) {
  reservation& r = holder_of(address, size);
  for (const u64 start : covering(r, address, size)) {
    machine::access_rights& rights = r.mappings.at(start).rights;
    rights.readers[device] = reads;
    rights.writers[device] = writes;
  }
  rebuild_views(r);
}

// Neighbours with the same rights become one allocation, so that a copy or a vector may span them.
void virtual_memory::rebuild_views(reservation& r) {
  for (const u64 start : std::exchange(r.views, {})) memory_.withdraw(*memory_.find(start));
  for (auto next = r.mappings.begin(); next != r.mappings.end();) {
    const auto& [start, first] = *next;
    u64 end = start;
    for (; next != r.mappings.end() && next->first == end && next->second.rights == first.rights; ++next)
      end += next->second.size();
    if (first.rights.readers.none()) continue;
    memory_.add_view(r.range, start, end - start, first.memory->store->device(), first.rights);
    r.views.push_back(start);
  }
}

}  // namespace checker::device
