// The heap is cut into spans, each for blocks of one size. Only taking a span involves other processes, and that is one atomic addition. So a process
// that is killed leaves no lock held. A freed block goes on a list of the process that frees it.
#include "host/common_heap.hpp"

#include <array>
#include <bit>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include <sched.h>
#include <sys/mman.h>

namespace checker::host {
namespace {

constexpr std::size_t span_bytes = 64 << 10, heap_page_bytes = 4096;
/// A free block of this size keeps only its first page. Smaller ones, such as a block's registers, are soon needed again.
constexpr std::size_t least_bytes_given_back = 16 << 20;

struct heap_header {
  std::atomic<std::size_t> spans_taken;
  void* root;
  std::array<std::uint8_t, common_heap::bytes / span_bytes> class_of_span;
};

heap_header& header() { return *std::bit_cast<heap_header*>(common_heap::start); }

// Sizes go up in steps of 16 to 256, and then in four steps to each power of two.
constexpr std::size_t small_step = 16, small_classes = 16, steps_in_doubling = 4;

constexpr std::size_t size_of_class(std::size_t number) {
  if (number < small_classes) return (number + 1) * small_step;
  const std::size_t later = number - small_classes,
                    base = small_step * small_classes << later / steps_in_doubling;
  return base + base / steps_in_doubling * (later % steps_in_doubling + 1);
}

constexpr std::size_t class_of_size(std::size_t size) noexcept {
  const std::size_t last = size != 0 ? size - 1 : 0;
  if (last < small_step * small_classes) return last / small_step;
  const std::size_t base = std::bit_floor(last);
  return small_classes + std::countr_zero(base / (small_step * small_classes)) * steps_in_doubling +
         (last - base) / (base / steps_in_doubling);
}

struct alignas(64) size_class {
  void lock() {
    while (is_busy.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { is_busy.store(false, std::memory_order_release); }

  std::atomic<bool> is_busy = false;
  /// Each free block starts with the address of the next.
  void* first_free = nullptr;
  std::byte* unused = nullptr;
  std::size_t unused_bytes = 0;
};

/// Each core has its own, so that the simulator's threads seldom wait for each other.
constinit std::array<std::array<size_class, class_of_size(common_heap::bytes) + 1>, 16> size_classes;

size_class& own_class(std::size_t number) {
  return size_classes[static_cast<unsigned>(sched_getcpu()) % size_classes.size()][number];
}

/// What one thread allocates, another often frees.
void* take_free_blocks_of_another(const size_class& own, std::size_t number) {
  for (auto& of_core : size_classes) {
    size_class& other = of_core[number];
    if (&other == &own || other.is_busy.exchange(true, std::memory_order_acquire)) continue;
    const std::scoped_lock held(std::adopt_lock, other);
    if (other.first_free != nullptr) return std::exchange(other.first_free, nullptr);
  }
  return nullptr;
}

std::uint8_t& class_at(const void* block) {
  return header().class_of_span[(std::bit_cast<std::uintptr_t>(block) - common_heap::start) / span_bytes];
}

}  // namespace

bool common_heap::enter(int file) {
  void* const wanted = std::bit_cast<void*>(start);
  if (mmap(wanted, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE, file,
           0) != wanted)
    return false;
  madvise(wanted, bytes, MADV_DONTDUMP);
  return is_entered_ = true;
}

void common_heap::leave(int file) {
  is_entered_ = false;
  void* const place = std::bit_cast<void*>(start);
  if (mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED, file, 0) ==
      MAP_FAILED)
    mprotect(place, bytes, PROT_READ);
  madvise(place, bytes, MADV_DONTDUMP);
}

void*& common_heap::root() { return header().root; }

std::byte* common_heap::allocate_pages(std::size_t size) {
  if (size > bytes) throw std::bad_alloc();
  const std::size_t spans = (size + span_bytes - 1) / span_bytes;
  const std::size_t first = sizeof(heap_header) / span_bytes + 1 + header().spans_taken.fetch_add(spans);
  if (first + spans > bytes / span_bytes) throw std::bad_alloc();
  return std::bit_cast<std::byte*>(start + first * span_bytes);
}

void common_heap::free_pages(std::byte* pages, std::size_t size) { madvise(pages, size, MADV_REMOVE); }

void* common_heap::allocate(std::size_t size) {
  if (size > bytes) throw std::bad_alloc();
  const std::size_t number = class_of_size(size), block_bytes = size_of_class(number);
  size_class& own = own_class(number);
  const std::scoped_lock held(own);
  if (own.first_free == nullptr && own.unused_bytes < block_bytes)
    own.first_free = take_free_blocks_of_another(own, number);
  if (own.first_free != nullptr) return std::exchange(own.first_free, *static_cast<void**>(own.first_free));
  if (own.unused_bytes < block_bytes) {
    own.unused = allocate_pages(block_bytes);
    own.unused_bytes = std::max(span_bytes, block_bytes);
    class_at(own.unused) = static_cast<std::uint8_t>(number);
  }
  own.unused_bytes -= block_bytes;
  return std::exchange(own.unused, own.unused + block_bytes);
}

void common_heap::free(void* block) {
  if (!is_entered()) return;
  const std::size_t number = class_at(block), block_bytes = size_of_class(number);
  if (block_bytes >= least_bytes_given_back)
    free_pages(static_cast<std::byte*>(block) + heap_page_bytes, block_bytes - heap_page_bytes);
  size_class& own = own_class(number);
  const std::scoped_lock held(own);
  *static_cast<void**>(block) = std::exchange(own.first_free, block);
}

}  // namespace checker::host
