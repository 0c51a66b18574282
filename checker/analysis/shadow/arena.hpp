#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace checker::analysis {

/// Memory that is given back all at once. On any thread but the first, malloc grows its heap a page at a time, with a
/// system call that makes the page faults of all other threads wait.
class arena {
 public:
  void* allocate(std::size_t bytes, std::size_t alignment);
  /// Nothing may still be in use. It keeps a little for next time.
  void reset();

 private:
  struct chunk {
    std::unique_ptr<std::byte[]> bytes;
    std::size_t size;
  };

  std::vector<chunk> chunks_;
  std::size_t chunks_used_ = 0;
  void* next_ = nullptr;
  std::size_t bytes_left_ = 0;
};

/// It takes from an arena, or with none from the heap. Processes may share it, since unlike a `std::pmr` allocator it calls no virtual function.
template <class Item>
struct arena_allocator {
  using value_type = Item;

  explicit arena_allocator(arena* from) : source(from) {}
  template <class Other>
  // NOLINTNEXTLINE(google-explicit-constructor): containers convert it.
  arena_allocator(const arena_allocator<Other>& other) : source(other.source) {}

  Item* allocate(std::size_t count) const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): an item may be a pointer.
    return source != nullptr ? static_cast<Item*>(source->allocate(count * sizeof(Item), alignof(Item)))
                             : std::allocator<Item>().allocate(count);
  }
  void deallocate(Item* items, std::size_t count) const {
    if (source == nullptr) std::allocator<Item>().deallocate(items, count);
  }
  bool operator==(const arena_allocator&) const = default;

  arena* source;
};

template <class Item>
using arena_vector = std::vector<Item, arena_allocator<Item>>;

}  // namespace checker::analysis
