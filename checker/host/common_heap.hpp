// A heap in a file that several processes map at one address, so that its pointers mean the same in all of them. Once a process has entered it,
// everything that the runtime allocates comes from there, and any of those processes may use or free it.
//
// Code lies at a different address in each process. So what they share must hold no pointer to a function, a virtual table or a literal.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace checker::host {

class common_heap {
 public:
  /// It lies below the devices' addresses, where Linux maps nothing.
  static constexpr std::uintptr_t start = 0x1800'0000'0000;
  /// The file has this size. Only the pages that are used take room.
  static constexpr std::size_t bytes = std::size_t{1} << 40;

  /// Returns false if the file cannot be mapped there.
  static bool enter(int file);
  static bool is_entered() { return is_entered_.load(std::memory_order_relaxed); }
  /// For the child of a fork, which must change nothing that its parent uses.
  static void leave(int file);

  static bool holds(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer) - start < bytes; }
  /// Null until some process sets it.
  static void*& root();

  /// A size that is a multiple of 64 gets that alignment. These two throw std::bad_alloc.
  static void* allocate(std::size_t size);
  static std::byte* allocate_pages(std::size_t size);
  static void free(void* block);
  /// Gives their memory back to the system. Their addresses are not used again.
  static void free_pages(std::byte* pages, std::size_t size);

 private:
  static inline constinit std::atomic<bool> is_entered_ = false;
};

}  // namespace checker::host
