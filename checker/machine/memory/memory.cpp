#include "machine/memory/memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <sys/mman.h>

namespace checker::machine {
namespace {

/// Nothing lies this near an allocation, so that running off its end is seen.
constexpr u64 gap_bytes = 1 << 16;
constexpr u64 device_alignment = 512;
constexpr std::size_t remembered_frees = 1024;

constexpr auto garbage = [] {
  std::array<std::byte, allocation::page_bytes> bytes{};
  random_stream random(0);
  for (std::byte& each : bytes) each = static_cast<std::byte>(random.next() | 0x7c);
  return bytes;
}();

u64 bytes_of_pages(u64 size) { return round_up(std::max<u64>(size, 1), allocation::page_bytes); }

/// With an old size of 0, mremap maps the same pages again. Null stands for fresh private pages.
void map_over(void* place, u64 bytes, std::byte* shared) {
  const void* result = shared != nullptr
                           ? mremap(shared, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, place)
                           : mmap(place, bytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  if (result == MAP_FAILED) throw std::bad_alloc();
}

}  // namespace

void fill_with_garbage(std::span<std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += garbage.size()) {
    std::memcpy(&bytes[done], garbage.data(), std::min(garbage.size(), bytes.size() - done));
  }
}

allocation::allocation(memory_kind kind, u64 address, u64 size, int device, std::string name)
    : kind_(kind), address_(address), size_(size), device_(device), name_(std::move(name)) {
  if (kind == memory_kind::registered) {
    host_ = std::bit_cast<std::byte*>(address);
    return;
  }
  const u64 data_bytes = bytes_of_pages(size);
  const u64 table_bytes = kind == memory_kind::device ? bytes_of_store(size) - data_bytes : 0;
  // The spare page keeps two host-visible allocations from touching.
  mapped_bytes_ = data_bytes + std::max(page_bytes, table_bytes);
  if (is_host_visible()) {
    host_ = twins_.emplace(mapped_bytes_).for_simulator();
    address_ = std::bit_cast<u64>(twins_->for_program());
    return;
  }
  void* mapping = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  host_ = static_cast<std::byte*>(mapping);
  if (table_bytes != 0) pages_ = reinterpret_cast<page_state*>(host_ + data_bytes);
}

allocation::allocation(std::shared_ptr<allocation> range, u64 address, u64 size, int device,
                       access_rights rights)
    : kind_(memory_kind::device),
      address_(address),
      size_(size),
      device_(device),
      host_(range->host_ + (address - range->address_)),
      pages_(&range->state_of((address - range->address_) / page_bytes)),
      spacing_(range->spacing_),
      range_(std::move(range)),
      rights_(rights) {}

allocation::allocation(std::byte* store, u64 address, u64 size, int device,
                       std::optional<access_rights> rights)
    : kind_(memory_kind::device),
      address_(address),
      size_(size),
      device_(device),
      host_(store),
      pages_(reinterpret_cast<page_state*>(store + bytes_of_pages(size))),
      spacing_(spacing_when_shared),
      rights_(rights),
      is_shared_(true) {}

u64 allocation::bytes_of_store(u64 size) {
  const u64 data_bytes = bytes_of_pages(size);
  return data_bytes + bytes_of_pages(data_bytes / page_bytes * sizeof(page_state) * spacing_when_shared);
}

void allocation::share(std::byte* store) {
  allocation shared(store, address_, size_, device_, {});
  move_pages(address_, bytes_of_pages(size_), shared, address_);
  map_over(host_, bytes_of_store(size_), store);
  spacing_ = spacing_when_shared;
  is_shared_ = true;
}

void allocation::show(u64 address, u64 count, std::byte* store) {
  const u64 offset = address - address_;
  map_over(host_ + offset, count, store);
  map_over(&state_of(offset / page_bytes), bytes_of_store(count) - count,
           store != nullptr ? store + count : nullptr);
  is_shared_ = true;
}

allocation::~allocation() {
  if (mapped_bytes_ != 0 && !twins_) munmap(host_, mapped_bytes_);
}

std::string allocation::description() const {
  if (!name_.empty()) return fmt::format("the variable {} of {} bytes", name_, size_);
  const char* kind = kind_ == memory_kind::device    ? "device"
                     : kind_ == memory_kind::managed ? "managed"
                                                     : "pinned";
  return fmt::format("a {} allocation of {} bytes", kind, size_);
}

void allocation::materialise(u64 page) {
  const std::atomic_ref state(state_of(page));
  page_state wanted = state.load();
  while (wanted == in_the_making ||
         (wanted != ready && !state.compare_exchange_strong(wanted, in_the_making))) {
    std::this_thread::yield();
    wanted = state.load();
  }
  if (wanted == ready) return;
  const std::span<std::byte> bytes(host_ + page * page_bytes, page_bytes);
  if (wanted == untouched) {
    std::fill_n(reinterpret_cast<u32*>(bytes.data()), page_bytes / sizeof(u32), unwritten_word);
  } else {
    std::memset(bytes.data(), static_cast<int>(wanted - filled), bytes.size());
  }
  state.store(ready, std::memory_order_release);
}

void allocation::fill(u64 address, u64 count, u8 value) {
  while (count > 0) {
    const u64 offset = address - address_;
    const u64 step = std::min(count, page_bytes - offset % page_bytes);
    if (step == page_bytes && pages_ != nullptr && state_of(offset / page_bytes) != ready) {
      state_of(offset / page_bytes) = filled + value;
    } else {
      std::memset(bytes(address, step), value, step);
    }
    address += step;
    count -= step;
  }
}

void allocation::make_unwritten(u64 address, u64 count) {
  constexpr auto word = std::bit_cast<std::array<std::byte, sizeof unwritten_word>>(unwritten_word);
  while (count > 0) {
    const u64 offset = address - address_;
    const u64 step = std::min(count, page_bytes - offset % page_bytes);
    if (step == page_bytes) {
      std::atomic_ref(state_of(offset / page_bytes)).store(untouched);
    } else {
      std::byte* part = bytes(address, step);
      for (u64 i = 0; i < step; ++i) part[i] = word[(offset + i) % word.size()];
    }
    address += step;
    count -= step;
  }
}

void allocation::move_pages(u64 address, u64 count, allocation& to, u64 to_address) {
  const u64 offset = address - address_;
  const u64 to_offset = to_address - to.address_;
  for (u64 done = 0; done < count; done += page_bytes) {
    const page_state state = std::exchange(state_of((offset + done) / page_bytes), untouched);
    if (state == ready) std::memcpy(to.host_ + to_offset + done, host_ + offset + done, page_bytes);
    to.state_of((to_offset + done) / page_bytes) = state;
  }
  madvise(host_ + offset, count, MADV_DONTNEED);
}

bool address_space::overlaps(u64 address, u64 size) const {
  const auto after = allocations_.lower_bound(address + size);
  if (after == allocations_.begin()) return false;
  const allocation& before = *std::prev(after)->second;
  return before.address() + before.size() > address;
}

// Addresses are reused only when the range runs out, so that a use after free is seen.
u64 address_space::next_free_address(u64& cursor, u64 begin, u64 end, u64 size, u64 alignment) const {
  for (int wraps = 0; wraps < 2;) {
    const u64 address = round_up(cursor + gap_bytes, std::max(alignment, device_alignment));
    cursor = address + size;
    if (cursor > end) {
      cursor = begin;
      ++wraps;
    } else if (!overlaps(address - gap_bytes, size + 2 * gap_bytes)) {
      return address;
    }
  }
  throw std::bad_alloc();
}

allocation* address_space::allocate(memory_kind kind, u64 size, int device, std::string name,
                                    u64 alignment) try {
  // The host's memory does not shrink with the card.
  constexpr u64 least_on_host = u64{80} << 30;
  if (size > (kind == memory_kind::device ? capacity - bytes_on(device) : std::max(capacity, least_on_host)))
    return nullptr;
  const u64 address =
      kind == memory_kind::constant
          ? next_free_address(next_constant_, window::constant, window::global, size, alignment)
          : next_free_address(next_global_, window::global, window::reserved, size, alignment);
  return insert(std::make_shared<allocation>(kind, address, size, device, std::move(name)));
} catch (const std::bad_alloc&) {
  return nullptr;
}

allocation* address_space::adopt(void* host, u64 size, int device) {
  const auto address = std::bit_cast<u64>(host);
  if (overlaps(address, size)) return nullptr;
  return insert(std::make_shared<allocation>(memory_kind::registered, address, size, device, ""));
}

// These addresses are never used twice.
u64 address_space::reserve_addresses(u64 size, u64 alignment) {
  if (alignment > window::global_end) return 0;
  const u64 address = round_up(next_reserved_ + gap_bytes, alignment);
  if (address > window::global_end || size > window::global_end - address) return 0;
  next_reserved_ = address + size;
  return address;
}

std::shared_ptr<allocation> address_space::reserve(u64 size, u64 alignment) {
  const u64 first_free = next_reserved_, address = reserve_addresses(size, alignment);
  try {
    if (address == 0) return nullptr;
    const auto range = std::make_shared<allocation>(memory_kind::device, address, size, 0, "");
    range->spacing_ = allocation::spacing_when_shared;
    return range;
  } catch (const std::bad_alloc&) {
    next_reserved_ = first_free;
    return nullptr;
  }
}

std::pair<u64, u64> address_space::physical_run_at(u64 address) const {
  if (const auto after = mappings_.upper_bound(address); after != mappings_.begin()) {
    const u64 offset = address - std::prev(after)->first;
    const auto [start, bytes] = std::prev(after)->second;
    if (offset < bytes)
      return {(start >> process_shift != 0 ? start : start | process_bits) + offset, bytes - offset};
  }
  return {address | process_bits, ~u64{0}};
}

void address_space::add_view(std::shared_ptr<allocation> range, u64 address, u64 size, int device,
                             access_rights rights) {
  insert(std::make_shared<allocation>(std::move(range), address, size, device, rights));
}

allocation* address_space::insert(std::shared_ptr<allocation> fresh) {
  if (fresh->kind() == memory_kind::device) bytes_on_device_[fresh->device()] += fresh->size();
  if (fresh->is_host_visible()) {
    ++host_visible_count_;
    on_host_visible(*fresh, true);
  }
  const u64 address = fresh->address();
  return (allocations_[address] = std::move(fresh)).get();
}

void address_space::release(const allocation& which) {
  recently_freed_.push_front({which.address(), which.size(), which.description()});
  if (recently_freed_.size() > remembered_frees) recently_freed_.pop_back();
  withdraw(which);
}

void address_space::withdraw(const allocation& which) {
  if (which.kind() == memory_kind::device) bytes_on_device_[which.device()] -= which.size();
  if (which.is_host_visible()) {
    --host_visible_count_;
    on_host_visible(*allocations_.at(which.address()), false);
  }
  allocations_.erase(which.address());
}

void address_space::release_variables(int device) {
  std::vector<const allocation*> owned;
  for (const auto& [address, each] : allocations_) {
    const bool is_variable = each->kind() == memory_kind::variable || each->kind() == memory_kind::constant;
    if (is_variable && each->device() == device) owned.push_back(each.get());
  }
  for (const allocation* each : owned) release(*each);
}

allocation* address_space::find(u64 address) {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  allocation* before = std::prev(after)->second.get();
  return before->holds(address, 1) ? before : nullptr;
}

std::string address_space::describe_stray(u64 address) const {
  if (address < gap_bytes) return "which is null, or just after it";
  for (const freed_range& freed : recently_freed_) {
    if (address - freed.address < freed.size)
      return fmt::format("in {} that has been freed", freed.description);
  }
  for (int device = 0; device < static_cast<int>(access_rights().readers.size()); ++device) {
    if (!copies_of(address, device, false).empty())
      return "which is multicast memory, and only for multimem instructions";
  }
  if (address >= window::reserved && address < next_reserved_)
    return "which was reserved, but has no memory that is mapped and has been given access";
  const auto after = allocations_.upper_bound(address);
  const allocation* next = after != allocations_.end() ? after->second.get() : nullptr;
  const allocation* previous = after != allocations_.begin() ? std::prev(after)->second.get() : nullptr;
  const u64 before_next = next != nullptr ? next->address() - address : ~u64{0};
  const u64 past_previous = previous != nullptr ? address - previous->address() - previous->size() : ~u64{0};
  if (std::min(before_next, past_previous) > window::size ||
      (address >= window::global_end && past_previous > allocation::page_bytes)) {
    return "which is in no allocation: a host pointer, or one never set";
  }
  if (past_previous <= before_next) {
    return fmt::format("{} bytes past the end of {}", past_previous, previous->description());
  }
  return fmt::format("{} bytes before the start of {}", before_next, next->description());
}

bool address_space::was_freed(u64 address) {
  const auto held_it = [&](const freed_range& each) { return address - each.address < each.size; };
  return find(address) == nullptr && std::ranges::any_of(recently_freed_, held_it);
}

u64 address_space::bytes_on(int device) const {
  const auto found = bytes_on_device_.find(device);
  return found == bytes_on_device_.end() ? 0 : std::min(found->second, capacity);
}

}  // namespace checker::machine
