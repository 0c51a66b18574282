// What takes the place of `allocate` in PyTorch's allocators. It must not be Python, since PyTorch's exceptions pass through it.
#include <unordered_map>

#include "api/entry.hpp"
#include "device/pool_allocators.hpp"

namespace checker::api {
namespace {

/// The start of `c10::DataPtr`.
struct data_pointer {
  void* data;
  void (*deleter)(void* context);
  void* context;
};

/// `Allocator::allocate`, as the compiler passes its result and `this`.
using allocation = data_pointer*(data_pointer* result, void* allocator, std::size_t bytes);

std::size_t with_gap(std::size_t bytes) { return bytes + (bytes != 0 ? machine::pool_gap_bytes : 0); }

allocation* allocate_on_device = nullptr;
constinit thread_local std::size_t bytes_of_new_tensor = 0;

/// PyTorch's trace tells checker/python of the tensor, and later of its end.
data_pointer* allocate_with_gap(data_pointer* result, void* allocator, std::size_t bytes) {
  bytes_of_new_tensor = bytes;
  return allocate_on_device(result, allocator, with_gap(bytes));
}

allocation* add_gaps_to(allocation* original) {
  allocate_on_device = original;
  return allocate_with_gap;
}

/// Of the allocation that the calling thread is in, or 0 if it has not come through the above.
std::size_t take_bytes_of_new_tensor() { return std::exchange(bytes_of_new_tensor, 0); }

allocation* allocate_pinned = nullptr;

/// By their contexts. PyTorch frees tensors while the process exits, so it is never destroyed.
auto& pinned_tensors() {
  static auto* const all = new std::unordered_map<void*, data_pointer>;
  return *all;
}

void free_pinned_piece(void* context) {
  data_pointer original{};
  run_aside([&](process& p) {
    original = pinned_tensors().extract(context).mapped();
    device::free_piece(p, std::bit_cast<machine::u64>(original.data));
  });
  if (original.deleter != nullptr) original.deleter(context);
}

/// The trace says nothing of pinned memory, so such a tensor gets a deleter of ours.
data_pointer* allocate_pinned_piece(data_pointer* result, void* allocator, std::size_t bytes) {
  allocate_pinned(result, allocator, with_gap(bytes));
  if (bytes == 0) return result;
  run_aside([&](process& p) {
    device::add_piece(p, std::bit_cast<machine::u64>(result->data), bytes, "a pinned tensor",
                      p.streams.is_any_capturing(), true);
    pinned_tensors()[result->context] = *result;
    result->deleter = free_pinned_piece;
  });
  return result;
}

allocation* watch_pinned(allocation* original) {
  allocate_pinned = original;
  return allocate_pinned_piece;
}

}  // namespace

EXPORT("warpwise_add_gaps_to", add_gaps_to)
EXPORT("warpwise_take_bytes_of_new_tensor", take_bytes_of_new_tensor)
EXPORT("warpwise_watch_pinned", watch_pinned)

}  // namespace checker::api
