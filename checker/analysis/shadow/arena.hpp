#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <vector>

namespace checker::analysis {

/// Memory that is given back all at once. On any thread but the first, malloc grows its heap a page at a time, with a
/// system call that makes the page faults of all other threads wait.
class arena : public std::pmr::memory_resource {
 public:
  /// Nothing may still be in use. It keeps a little for next time.
  void reset();

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void*, std::size_t, std::size_t) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  struct chunk {
    std::unique_ptr<std::byte[]> bytes;
    std::size_t size;
  };

  std::vector<chunk> chunks_;
  std::size_t chunks_used_ = 0;
  void* next_ = nullptr;
  std::size_t bytes_left_ = 0;
};

}  // namespace checker::analysis
