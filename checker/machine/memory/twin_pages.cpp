#include "machine/memory/twin_pages.hpp"

#include <new>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

namespace checker::machine {
namespace {

constexpr std::size_t bytes_mapped_ahead = 16 << 20;

}  // namespace

constinit twin_pages::mappings twin_pages::spare;

twin_pages::mappings twin_pages::mappings::create(std::size_t bytes) {
  void* first =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (first == MAP_FAILED) throw std::bad_alloc();
  // With an old size of 0, this maps the same pages again.
  void* second = mremap(first, 0, bytes, MREMAP_MAYMOVE);
  if (second == MAP_FAILED) {
    munmap(first, bytes);
    throw std::bad_alloc();
  }
  return {static_cast<std::byte*>(first), static_cast<std::byte*>(second), bytes, getpid()};
}

void twin_pages::mappings::unmap() const {
  if (bytes == 0) return;
  if (process == getpid()) madvise(for_simulator, bytes, MADV_REMOVE);
  munmap(for_program, bytes);
  munmap(for_simulator, bytes);
}

twin_pages::twin_pages(std::size_t bytes) {
  if (bytes > bytes_mapped_ahead / 2) {
    own_ = mappings::create(bytes);
    return;
  }
  if (spare.bytes < bytes || spare.process != getpid())
    std::exchange(spare, mappings::create(bytes_mapped_ahead)).unmap();
  own_ = spare;
  own_.bytes = bytes;
  spare.for_program += bytes;
  spare.for_simulator += bytes;
  spare.bytes -= bytes;
}

twin_pages::~twin_pages() { own_.unmap(); }

}  // namespace checker::machine
