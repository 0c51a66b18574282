#include "device/virtual_memory.hpp"

#include <algorithm>
#include <utility>

#include "device/engine.hpp"

namespace checker::device {

using machine::u64;

virtual_memory::virtual_memory(engine& owner) : engine_(owner), memory_(owner.world.memory) {
  memory_.copies_of = [this](u64 address, int device, bool writes) {
    return copies_of(address, device, writes);
  };
}

u64 virtual_memory::address_of_copy(shared_store& bound) {
  if (const auto known = copies_.find(&bound); known != copies_.end()) return known->second;
  const u64 address = memory_.reserve_addresses(bound.size, granularity);
  if (address == 0) throw std::bad_alloc();
  const int device = engine_.world.device_with(bound.device_number).value_or(0);
  memory_.insert(std::make_shared<machine::allocation>(bound.bytes, address, bound.size, device,
                                                       machine::access_rights()));
  memory_.set_physical(address, bound.size, bound.physical);
  return copies_[&bound] = address;
}

std::vector<u64> virtual_memory::copies_of(u64 address, int device, bool writes) try {
  const auto& [start, object, rights] = mapping_at(address);
  if (!object->is_multicast() || !(writes ? rights.writers : rights.readers)[device]) return {};
  const u64 offset = address - start;
  std::vector<u64> copies;
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a multicast object has a team.
  for (const auto& [member, bindings] : object->shared->team->bindings) {
    const auto bound =
        std::ranges::find_if(bindings, [&](const auto& each) { return offset - each.offset < each.bytes; });
    if (bound == bindings.end()) return {};
    copies.push_back(address_of_copy(*bound->memory) + bound->memory_offset + (offset - bound->offset));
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

std::shared_ptr<physical_memory> virtual_memory::create(u64 size, int device) try {
  require(size != 0 && size % granularity == 0);
  require(size <= memory_.capacity, error::out_of_memory);
  // No program gets these addresses.
  const u64 physical = memory_.reserve_addresses(size, granularity);
  require(physical != 0, error::out_of_memory);
  return std::make_shared<physical_memory>(
      std::make_unique<machine::allocation>(machine::memory_kind::device, 0, size, device, ""), physical);
} catch (const std::bad_alloc&) {
  throw failure{error::out_of_memory};
}

shared_store& virtual_memory::share(physical_memory& what) {
  const u64 size = what.store->size();
  engine_.join_peers(what.store->device());
  if (what.shared != nullptr) return *what.shared;
  const u64 address = std::exchange(what.address, 0);
  machine::allocation* const range = address != 0 ? holder_of(address, size).range.get() : nullptr;
  if (range != nullptr) range->move_pages(address, size, *what.store, 0);
  what.shared = shared_store::take(*what.store, what.physical | memory_.process_bits,
                                   engine_.world.number_of(what.store->device()));
  if (range != nullptr) range->show(address, size, what.shared->bytes);
  return *what.shared;
}

std::shared_ptr<physical_memory> virtual_memory::import(shared_store& what, int device) const {
  const int home = engine_.world.device_with(what.device_number).value_or(device);
  auto imported = std::make_shared<physical_memory>(
      std::make_unique<machine::allocation>(what.bytes, 0, what.size, home, std::nullopt), what.physical);
  imported->shared = &what;
  ++what.users;
  return imported;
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
  if (what->address != 0) share(*what);
  reservation& r = holder_of(address, size);
  require(address % granularity == 0 && size != 0 && size % granularity == 0);
  require(size == what->store->size(), error::not_supported);
  const auto after = r.mappings.lower_bound(address + size);
  require(after == r.mappings.begin() ||
          std::prev(after)->first + std::prev(after)->second.size() <= address);
  if (what->shared != nullptr) {
    r.range->show(address, size, what->shared->bytes);
  } else {
    what->address = address;
    what->store->move_pages(0, size, *r.range, address);
  }
  memory_.set_physical(address, size, what->physical);
  r.mappings.emplace(address, mapping{address, std::move(what)});
}

void virtual_memory::unmap(u64 address, u64 size) {
  reservation& r = holder_of(address, size);
  for (const u64 start : covering(r, address, size)) {
    physical_memory& leaving = *r.mappings.at(start).memory;
    const u64 bytes = leaving.store->size();
    leaving.shared != nullptr ? r.range->show(start, bytes, nullptr)
                              : r.range->move_pages(start, bytes, *leaving.store, 0);
    leaving.address = 0;
    memory_.forget_physical(start);
    r.mappings.erase(start);
  }
  rebuild_views(r);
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
      return each.rights == first.rights && each.memory->is_multicast() == first.memory->is_multicast();
    };
    u64 end = start;
    for (; next != r.mappings.end() && next->first == end && is_like_first(next->second); ++next)
      end += next->second.size();
    if (first.rights.readers.none() || first.memory->is_multicast()) continue;
    memory_.add_view(r.range, start, end - start, first.memory->store->device(), first.rights);
    r.views.push_back(start);
  }
}

}  // namespace checker::device
