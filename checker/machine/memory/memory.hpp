// Global and constant memory.
#pragma once

#include <atomic>
#include <bitset>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "machine/basics.hpp"
#include "machine/device_model.hpp"
#include "machine/memory/twin_pages.hpp"

namespace checker::machine {

/// Where each space lies among generic addresses. Linux maps nothing here, so host code that follows a device
/// pointer crashes as it would beside a GPU, and the same program gets the same addresses in every run.
namespace window {
inline constexpr u64 size = u64{1} << 32;
inline constexpr u64 shared = 0x2000'0000'0000;
inline constexpr u64 local = shared + size;
inline constexpr u64 parameter = local + size;
inline constexpr u64 function = parameter + size;
inline constexpr u64 constant = function + size;
inline constexpr u64 global = constant + size;
/// The part of global memory that programs map themselves.
inline constexpr u64 reserved = 0x4000'0000'0000;
inline constexpr u64 global_end = 0x5000'0000'0000;

constexpr bool contains(u64 start, u64 address) { return address - start < size; }
constexpr bool is_device_address(u64 address) { return address >= shared && address < global_end; }
}  // namespace window

/// What fresh shared and local memory holds: huge or NaN in every float format, so that no tolerance forgives it.
void fill_with_garbage(std::span<std::byte> bytes);
/// Each word of fresh device memory, which is such garbage too.
inline constexpr u32 unwritten_word = 0xfe7dff7e;

enum class memory_kind { device, variable, constant, pinned, registered, managed };

/// A bit for each device.
struct access_rights {
  std::bitset<64> readers;
  std::bitset<64> writers;
  bool operator==(const access_rights&) const = default;
};

class allocation : public std::enable_shared_from_this<allocation> {
 public:
  static constexpr u64 page_bytes = 4096;

  /// `address` is ignored for pinned and managed memory, whose address is the host's. Throws std::bad_alloc.
  allocation(memory_kind kind, u64 address, u64 size, int device, std::string name);
  /// Whole pages of `range`, as a program has mapped them.
  allocation(std::shared_ptr<allocation> range, u64 address, u64 size, int device, access_rights rights);
  /// Device memory whose contents are in a store that `share` has filled.
  allocation(std::byte* store, u64 address, u64 size, int device, std::optional<access_rights> rights);
  allocation(const allocation&) = delete;
  allocation& operator=(const allocation&) = delete;
  ~allocation();

  memory_kind kind() const { return kind_; }
  bool is_host_visible() const { return kind_ >= memory_kind::pinned; }
  u64 address() const { return address_; }
  u64 size() const { return size_; }
  /// Of the host's memory that is its alone, which is none for registered memory.
  u64 mapped_bytes() const { return mapped_bytes_; }
  int device() const { return device_; }
  /// Set if the program has mapped it, and then peer access has no say.
  const std::optional<access_rights>& rights() const { return rights_; }
  bool holds(u64 address, u64 count) const { return count <= size_ && address - address_ <= size_ - count; }

  /// "a device allocation of 400 bytes"
  std::string description() const;

  /// The simulator's view of a range that it holds. A page gets its garbage, or the value of a memset, only here,
  /// so memory that is never touched costs nothing. Several threads may call it at once.
  std::byte* bytes(u64 address, u64 count) {
    const u64 offset = address - address_;
    if (is_host_visible() && !is_in_use.load(std::memory_order_relaxed)) is_in_use = true;
    for (u64 page = offset / page_bytes; pages_ != nullptr && page * page_bytes < offset + count; ++page) {
      if (std::atomic_ref(state_of(page)).load(std::memory_order_acquire) != ready) materialise(page);
    }
    return host_ + offset;
  }

  /// Host-visible memory that a device has touched, or that a copy will, since this was cleared.
  std::atomic<bool> is_in_use = false;

  void fill(u64 address, u64 count, u8 value);
  /// Gives a range of device memory the contents that it had when it was fresh.
  void make_unwritten(u64 address, u64 count);

  /// A pool allocator cuts pieces from it, and then only those may be used.
  bool is_pool() const { return range_ ? range_->is_pool_ : is_pool_; }
  void make_pool() { (range_ ? range_->is_pool_ : is_pool_) = true; }

  /// Hands whole pages of device memory to another allocation, and is left with fresh ones.
  void move_pages(u64 address, u64 count, allocation& to, u64 to_address);

  /// A store holds the contents of so many bytes of device memory, and then the states of their pages.
  static u64 bytes_of_store(u64 size);
  /// From now on its contents are in the store, which must be fresh pages of a shared mapping.
  void share(std::byte* store);
  /// For a reserved range. A part of it becomes another view of a store, or else fresh memory if that is null.
  void show(u64 address, u64 count, std::byte* store);
  /// Another process, or another mapping, may be writing some of it.
  bool is_shared() const { return range_ ? range_->is_shared_ : is_shared_; }

 private:
  friend class address_space;

  /// `filled + v` is a page that is to hold the byte v.
  using page_state = u16;
  static constexpr page_state untouched = 0, ready = 1, in_the_making = 2, filled = 3;

  /// In memory that can be shared, the states lie this far apart. Those of the least memory that a program can map then fill a whole page, which can be mapped along with it.
  static constexpr u64 spacing_when_shared = 4;

  page_state& state_of(u64 page) const { return pages_[page * spacing_]; }
  void materialise(u64 page);

  memory_kind kind_;
  u64 address_;
  u64 size_;
  int device_;
  std::string name_;
  std::byte* host_ = nullptr;
  u64 mapped_bytes_ = 0;
  /// Only pinned and managed memory has these.
  std::optional<twin_pages> twins_;
  page_state* pages_ = nullptr;
  u64 spacing_ = 1;
  std::shared_ptr<allocation> range_;
  std::optional<access_rights> rights_;
  bool is_pool_ = false;
  bool is_shared_ = false;
};

class address_space {
 public:
  /// The bytes that each device has.
  u64 capacity = device_model{}.memory_bytes();

  /// Returns null if there is no room.
  allocation* allocate(memory_kind kind, u64 size, int device, std::string name = {}, u64 alignment = 1);

  /// Makes the host's own memory accessible. Returns null if it overlaps an allocation.
  allocation* adopt(void* host, u64 size, int device);

  /// Addresses that nothing can reach until `add_view` shows a part of them. Returns null if there is no room.
  std::shared_ptr<allocation> reserve(u64 size, u64 alignment);
  void add_view(std::shared_ptr<allocation> range, u64 address, u64 size, int device, access_rights rights);
  /// The same with nothing behind them. Returns 0 if there is no room.
  u64 reserve_addresses(u64 size, u64 alignment);
  allocation* insert(std::shared_ptr<allocation> fresh);

  /// Bytes have one physical address, however often and in whichever process they are mapped. It has the same offset in its page.
  u64 physical_of(u64 address) const {
    const bool is_mapped = address - window::reserved < window::global_end - window::reserved;
    return is_mapped ? physical_run_at(address).first : address | process_bits;
  }
  /// Calls `visit(address, its physical address, bytes)` for each part of a range that is physically unbroken.
  template <class Visit>
  void for_each_physical(u64 address, u64 bytes, Visit visit) const {
    for (const u64 end = address + bytes; address < end;) {
      const auto [physical, room] = physical_run_at(address);
      const u64 count = std::min(room, end - address);
      visit(address, physical, count);
      address += count;
    }
  }
  /// For reserved addresses. A physical address with no bits of a process is this process's.
  void set_physical(u64 address, u64 bytes, u64 physical) { mappings_[address] = {physical, bytes}; }
  void forget_physical(u64 address) { mappings_.erase(address); }

  /// Once processes share memory, each sets bits of its own in its physical addresses, from this one up.
  static constexpr int process_shift = 48;
  u64 process_bits = 0;

  void release(const allocation& which);
  /// Like `release`, but it is not remembered as freed.
  void withdraw(const allocation& which);
  void release_variables(int device);

  /// The allocation that holds the address, or null.
  allocation* find(u64 address);

  /// The address of each device's copy, for an address of multicast memory that the device may read or write. Otherwise empty.
  std::function<std::vector<u64>(u64 address, int device, bool writes)> copies_of = [](u64, int, bool) {
    return std::vector<u64>();
  };

  /// Told after host-visible memory has come, and before it goes.
  std::function<void(allocation&, bool is_added)> on_host_visible = [](allocation&, bool) {};

  /// Where an address that no allocation holds lies: "4 bytes past the end of ...".
  std::string describe_stray(u64 address) const;

  /// It was in one of the last allocations to be freed, and is in none now.
  bool was_freed(u64 address);

  u64 bytes_on(int device) const;
  bool has_host_visible() const { return host_visible_count_ > 0; }

 private:
  struct freed_range {
    u64 address;
    u64 size;
    std::string description;
  };

  u64 next_free_address(u64& cursor, u64 begin, u64 end, u64 size, u64 alignment) const;
  bool overlaps(u64 address, u64 size) const;
  /// The physical address, and how many bytes follow it unbroken.
  std::pair<u64, u64> physical_run_at(u64 address) const;

  std::map<u64, std::pair<u64, u64>> mappings_;
  std::map<u64, std::shared_ptr<allocation>> allocations_;
  std::map<int, u64> bytes_on_device_;
  std::deque<freed_range> recently_freed_;
  u64 next_global_ = window::global;
  u64 next_constant_ = window::constant;
  u64 next_reserved_ = window::reserved;
  int host_visible_count_ = 0;
};

}  // namespace checker::machine
