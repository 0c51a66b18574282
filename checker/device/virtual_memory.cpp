#include "device/virtual_memory.hpp"

#include <algorithm>
#include <utility>

#include "device/errors.hpp"
#include "ptx/errors.hpp"

namespace checker::device {

using machine::u64;

virtual_memory::virtual_memory(machine::address_space& memory) : memory_(memory) {
  memory.copies_of = [this](u64 address, int device, bool writes) {
    return copies_of(address, device, writes);
  };
}

std::vector<u64> virtual_memory::copies_of(u64 address, int device, bool writes) try {
  const auto& [object, rights] = mapping_at(address);
  if (!object->team || !(writes ? rights.writers : rights.readers)[device]) return {};
  const u64 offset = address - object->address;
  std::vector<u64> copies;
  for (const auto& [member, bindings] : object->team->bindings) {
    const auto bound =
        std::ranges::find_if(bindings, [&](const auto& each) { return offset - each.offset < each.bytes; });
    if (bound == bindings.end()) return {};
    copies.push_back(bound->memory->address + bound->memory_offset + (offset - bound->offset));
    if (bound->memory->address == 0 || memory_.find(copies.back()) == nullptr)
      throw refusal(
          "multicast memory is simulated only while each device's copy is mapped too. Map it, and give it "
          "access");
  }
  return copies;
} catch (const failure&) {
  return {};
}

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

std::shared_ptr<physical_memory> virtual_memory::create(u64 size, int device) const try {
  require(size != 0 && size % granularity == 0);
  require(size <= memory_.capacity, error::out_of_memory);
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
  if (what->address != 0) {
    throw refusal(
        "memory that is mapped at two addresses at once is not simulated, as races between the two would go "
        "unseen. Run that part on a GPU");
  }
  what->address = address;
  what->store->move_pages(0, size, *r.range, address);
  r.mappings.emplace(address, mapping{std::move(what)});
}

void virtual_memory::unmap(u64 address, u64 size) {
  reservation& r = holder_of(address, size);
  for (const u64 start : covering(r, address, size)) {
    physical_memory& leaving = *r.mappings.at(start).memory;
    r.range->move_pages(start, leaving.store->size(), *leaving.store, 0);
    leaving.address = 0;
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
    const auto is_like_first = [&first = first](const mapping& each) {
      return each.rights == first.rights && each.memory->team.has_value() == first.memory->team.has_value();
    };
    u64 end = start;
    for (; next != r.mappings.end() && next->first == end && is_like_first(next->second); ++next)
      end += next->second.size();
    if (first.rights.readers.none() || first.memory->team) continue;
    memory_.add_view(r.range, start, end - start, first.memory->store->device(), first.rights);
    r.views.push_back(start);
  }
}

}  // namespace checker::device
