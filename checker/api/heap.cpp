// The runtime's own `new` and `delete`, which the program never sees. They are the C library's until the process shares something.
#include <cstdlib>
#include <new>

#include "host/common_heap.hpp"

using checker::host::common_heap;

namespace {

void* unless_null(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void release_block(void* block) { common_heap::holds(block) ? common_heap::free(block) : std::free(block); }

}  // namespace

void* operator new(std::size_t size) {
  return common_heap::is_entered() ? common_heap::allocate(size) : unless_null(std::malloc(size));
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto step = static_cast<std::size_t>(alignment);
  const std::size_t rounded = (size + step - 1) / step * step;
  return common_heap::is_entered() ? common_heap::allocate(rounded)
                                   : unless_null(std::aligned_alloc(step, rounded));
}

void operator delete(void* block) noexcept { release_block(block); }
void operator delete(void* block, std::size_t) noexcept { release_block(block); }
void operator delete(void* block, std::align_val_t) noexcept { release_block(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { release_block(block); }
