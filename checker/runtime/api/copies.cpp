// Copies and memsets, and the symbols that they may name.
#include <cstring>

#include "runtime/state.hpp"

using namespace checker::runtime;
using checker::machine::allocation;
using checker::machine::u64;

namespace {

/// `height` runs of `width` bytes.
struct area {
  std::size_t width;
  std::size_t height = 1;
};

/// One end of a copy. It keeps its allocation alive.
class rows {
 public:
  rows(state& s, const void* start, std::size_t pitch, area size)
      : address_(std::bit_cast<u64>(start)), pitch_(pitch), width_(size.width) {
    require(pitch >= size.width, cudaErrorInvalidPitchValue);
    u64 last_row = 0;
    require(start != nullptr && !__builtin_mul_overflow(pitch, size.height - 1, &last_row) &&
            last_row + width_ >= last_row);
    allocation* memory = s.memory.find(address_);
    require(memory != nullptr ? memory->holds(address_, last_row + width_)
                              : !checker::machine::window::is_device_address(address_));
    if (memory != nullptr) owner_ = memory->shared_from_this();
  }

  bool is_pageable() const { return !owner_; }
  bool is_on_device() const { return owner_ && !owner_->is_host_visible(); }
  bool may_be_on_device() const { return owner_ != nullptr; }

  std::byte* row(std::size_t i) const {
    const u64 start = address_ + i * pitch_;
    return owner_ ? owner_->bytes(start, width_) : std::bit_cast<std::byte*>(start);
  }

  void fill_row(std::size_t i, int value) const {
    owner_->fill(address_ + i * pitch_, width_, static_cast<std::uint8_t>(value));
  }

  void add_ranges(std::vector<checker::analysis::host_range>& ranges, std::size_t height, bool writes) const {
    if (is_pageable()) return;
    if (pitch_ == width_) return ranges.push_back({address_, width_ * height, writes});
    for (std::size_t i = 0; i < height; ++i) ranges.push_back({address_ + i * pitch_, width_, writes});
  }

  /// From now on reads a copy of what the host's memory holds now.
  void stage(std::size_t height) {
    staged_ = std::make_shared<std::vector<std::byte>>(width_ * height);
    for (std::size_t i = 0; i < height; ++i) std::memcpy(staged_->data() + i * width_, row(i), width_);
    address_ = std::bit_cast<u64>(staged_->data());
    pitch_ = width_;
  }

 private:
  u64 address_;
  u64 pitch_;
  u64 width_;
  std::shared_ptr<allocation> owner_;
  std::shared_ptr<std::vector<std::byte>> staged_;
};

enum class host_waits { where_it_must, unless_on_device };

void check_direction(cudaMemcpyKind kind, const rows& to, const rows& from) {
  require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) require(to.may_be_on_device());
  if (kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice) require(from.may_be_on_device());
}

struct copy_request {
  void* to;
  std::size_t to_pitch;
  const void* from;
  std::size_t from_pitch;
  area size;
  cudaMemcpyKind kind;
};

void copy(state& s, const copy_request& request, cudaStream_t handle, host_waits waits) {
  const stream_ptr on = s.stream_of(handle);
  const area size = request.size;
  if (size.width == 0 || size.height == 0) return;
  const rows to(s, request.to, request.to_pitch, size);
  rows from(s, request.from, request.from_pitch, size);
  check_direction(request.kind, to, from);

  const bool blocks = to.is_pageable() ||
                      (waits == host_waits::unless_on_device && !(to.is_on_device() && from.is_on_device()));
  if (from.is_pageable() && !blocks && !on->capturing) from.stage(size.height);
  memory_call call{[=] {
                     for (std::size_t i = 0; i < size.height; ++i)
                       std::memmove(to.row(i), from.row(i), size.width);
                   },
                   "cudaMemcpy"};
  from.add_ranges(call.ranges, size.height, false);
  to.add_ranges(call.ranges, size.height, true);
  const operation_ptr done = s.submit(*on, {on->device, std::move(call)});
  if (blocks) s.synchronise(done);
}

copy_request linear(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return {to, bytes, from, bytes, {bytes}, kind};
}

cudaError_t copy(const copy_request& request, cudaStream_t on, host_waits waits) {
  return api_call([&](state& s) { copy(s, request, on, waits); });
}

cudaError_t fill(void* start, std::size_t pitch, int value, area size, cudaStream_t handle,
                 host_waits waits) {
  return api_call([&](state& s) {
    const stream_ptr on = s.stream_of(handle);
    if (size.width == 0 || size.height == 0) return;
    const rows to(s, start, pitch, size);
    require(!to.is_pageable());
    memory_call call{[=] {
                       for (std::size_t i = 0; i < size.height; ++i) to.fill_row(i, value);
                     },
                     "cudaMemset"};
    to.add_ranges(call.ranges, size.height, true);
    const operation_ptr done = s.submit(*on, {on->device, std::move(call)});
    if (waits == host_waits::unless_on_device && !to.is_on_device()) s.synchronise(done);
  });
}

allocation& variable(state& s, const void* symbol) {
  const device_symbol* found = s.code.find(symbol, false);
  if (found == nullptr) throw api_error{cudaErrorInvalidSymbol};
  return s.code.storage_of(*found, s.current_device());
}

void* inside(state& s, const void* symbol, std::size_t offset, std::size_t bytes) {
  const allocation& memory = variable(s, symbol);
  require(memory.holds(memory.address() + offset, bytes));
  return std::bit_cast<void*>(memory.address() + offset);
}

cudaError_t copy_to_symbol(const void* symbol, const void* from, std::size_t bytes, std::size_t offset,
                           cudaMemcpyKind kind, cudaStream_t on, host_waits waits) {
  return api_call([&](state& s) {
    require(kind != cudaMemcpyDeviceToHost && kind != cudaMemcpyHostToHost, cudaErrorInvalidMemcpyDirection);
    copy(s, linear(inside(s, symbol, offset, bytes), from, bytes, kind), on, waits);
  });
}

cudaError_t copy_from_symbol(void* to, const void* symbol, std::size_t bytes, std::size_t offset,
                             cudaMemcpyKind kind, cudaStream_t on, host_waits waits) {
  return api_call([&](state& s) {
    require(kind != cudaMemcpyHostToDevice && kind != cudaMemcpyHostToHost, cudaErrorInvalidMemcpyDirection);
    copy(s, linear(to, inside(s, symbol, offset, bytes), bytes, kind), on, waits);
  });
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return copy(linear(to, from, bytes, kind), nullptr, host_waits::unless_on_device);
}

RUNTIME_ENTRY cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                                          cudaStream_t on) {
  return copy(linear(to, from, bytes, kind), on, host_waits::where_it_must);
}

RUNTIME_ENTRY cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from,
                                       std::size_t from_pitch, std::size_t width, std::size_t height,
                                       cudaMemcpyKind kind) {
  return copy({to, to_pitch, from, from_pitch, {width, height}, kind}, nullptr, host_waits::unless_on_device);
}

RUNTIME_ENTRY cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                                            std::size_t from_pitch, std::size_t width, std::size_t height,
                                            cudaMemcpyKind kind, cudaStream_t on) {
  return copy({to, to_pitch, from, from_pitch, {width, height}, kind}, on, host_waits::where_it_must);
}

RUNTIME_ENTRY cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                              std::size_t bytes, cudaStream_t on) {
  return api_call([&](state& s) {
    for (const int device : {to_device, from_device}) s.valid_device(device);
    copy(s, linear(to, from, bytes, cudaMemcpyDeviceToDevice), on, host_waits::where_it_must);
  });
}

// It comes after the earlier work of both devices, and before their later work.
RUNTIME_ENTRY cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                                         std::size_t bytes) {
  return api_call([&](state& s) {
    for (const int device : {to_device, from_device}) s.synchronise_device(s.valid_device(device));
    copy(s, linear(to, from, bytes, cudaMemcpyDeviceToDevice), nullptr, host_waits::where_it_must);
    s.synchronise_device(s.current_device());
  });
}

RUNTIME_ENTRY cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, std::size_t bytes,
                                             std::size_t offset, cudaMemcpyKind kind) {
  return copy_to_symbol(symbol, from, bytes, offset, kind, nullptr, host_waits::unless_on_device);
}

RUNTIME_ENTRY cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, std::size_t bytes,
                                                  std::size_t offset, cudaMemcpyKind kind, cudaStream_t on) {
  return copy_to_symbol(symbol, from, bytes, offset, kind, on, host_waits::where_it_must);
}

RUNTIME_ENTRY cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, std::size_t bytes,
                                               std::size_t offset, cudaMemcpyKind kind) {
  return copy_from_symbol(to, symbol, bytes, offset, kind, nullptr, host_waits::unless_on_device);
}

RUNTIME_ENTRY cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, std::size_t bytes,
                                                    std::size_t offset, cudaMemcpyKind kind,
                                                    cudaStream_t on) {
  return copy_from_symbol(to, symbol, bytes, offset, kind, on, host_waits::where_it_must);
}

RUNTIME_ENTRY cudaError_t cudaMemset(void* start, int value, std::size_t bytes) {
  return fill(start, bytes, value, {bytes}, nullptr, host_waits::unless_on_device);
}

RUNTIME_ENTRY cudaError_t cudaMemsetAsync(void* start, int value, std::size_t bytes, cudaStream_t on) {
  return fill(start, bytes, value, {bytes}, on, host_waits::where_it_must);
}

RUNTIME_ENTRY cudaError_t cudaMemset2D(void* start, std::size_t pitch, int value, std::size_t width,
                                       std::size_t height) {
  return fill(start, pitch, value, {width, height}, nullptr, host_waits::unless_on_device);
}

RUNTIME_ENTRY cudaError_t cudaMemset2DAsync(void* start, std::size_t pitch, int value, std::size_t width,
                                            std::size_t height, cudaStream_t on) {
  return fill(start, pitch, value, {width, height}, on, host_waits::where_it_must);
}

RUNTIME_ENTRY cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return api_call([&](state& s) { given(address) = inside(s, symbol, 0, 0); });
}

RUNTIME_ENTRY cudaError_t cudaGetSymbolSize(std::size_t* bytes, const void* symbol) {
  return api_call([&](state& s) { given(bytes) = variable(s, symbol).size(); });
}

RUNTIME_PER_THREAD_FORM(cudaMemcpy, _ptds)
RUNTIME_PER_THREAD_FORM(cudaMemcpy2D, _ptds)
RUNTIME_PER_THREAD_FORM(cudaMemcpyToSymbol, _ptds)
RUNTIME_PER_THREAD_FORM(cudaMemcpyFromSymbol, _ptds)
RUNTIME_PER_THREAD_FORM(cudaMemset, _ptds)
RUNTIME_PER_THREAD_FORM(cudaMemset2D, _ptds)
RUNTIME_PER_THREAD_FORM(cudaMemcpyAsync, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaMemcpy2DAsync, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaMemcpyToSymbolAsync, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaMemcpyFromSymbolAsync, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaMemsetAsync, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaMemset2DAsync, _ptsz)
