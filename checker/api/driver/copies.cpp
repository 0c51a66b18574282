// The driver's copies and memsets. A device pointer is passed as any other is.
#include "api/entry.hpp"
#include "api/shared/ordering.hpp"

namespace checker::api::driver_copy_calls {
namespace {

using device::box;
using device::pitched;

/// Which ends the caller says are not ordinary host memory.
enum ends { neither = 0, target = 1, source = 2, both = 3 };

void transfer(process& p, const pitched& to, const pitched& from, const box& size, ordering order) {
  device::copy(p, *p.stream_of(order.on), "cuMemcpy", to, from, size, order.waits);
}

pitched corner_of(CUmemorytype type, const void* host, CUdeviceptr device, std::size_t x,
                  std::initializer_list<std::size_t> indices, std::vector<std::size_t> pitches) {
  require(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED);
  std::uintptr_t address = x + (type == CU_MEMORYTYPE_HOST ? std::bit_cast<std::uintptr_t>(host) : device);
  for (std::size_t loop = 0; loop < pitches.size(); ++loop) address += indices.begin()[loop] * pitches[loop];
  return {std::bit_cast<const void*>(address), std::move(pitches), type == CU_MEMORYTYPE_DEVICE};
}

// `Stream` is CUstream or nothing.

template <ends OnDevice, class... Stream>
void copy(process& p, void* to, const void* from, std::size_t bytes, Stream... on) {
  transfer(p, {to, {}, (OnDevice & target) != 0}, {from, {}, (OnDevice & source) != 0}, {bytes},
           ordering_of(on...));
}

template <class... Stream>
void copy_rows(process& p, const CUDA_MEMCPY2D* what, Stream... on) {
  const CUDA_MEMCPY2D& c = given(what);
  const auto pitch = [&](std::size_t stated) { return stated != 0 ? stated : c.WidthInBytes; };
  transfer(p,
           corner_of(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, {c.dstY}, {pitch(c.dstPitch)}),
           corner_of(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, {c.srcY}, {pitch(c.srcPitch)}),
           {c.WidthInBytes, {c.Height}}, ordering_of(on...));
}

template <class... Stream>
void copy_box(process& p, const CUDA_MEMCPY3D* what, Stream... on) {
  const CUDA_MEMCPY3D& c = given(what);
  const auto pitches = [&](std::size_t stated, std::size_t height) {
    const std::size_t row = stated != 0 ? stated : c.WidthInBytes;
    return std::vector{row, row * (height != 0 ? height : c.Height)};
  };
  transfer(p,
           corner_of(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, {c.dstY, c.dstZ},
                     pitches(c.dstPitch, c.dstHeight)),
           corner_of(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, {c.srcY, c.srcZ},
                     pitches(c.srcPitch, c.srcHeight)),
           {c.WidthInBytes, {c.Height, c.Depth}}, ordering_of(on...));
}

void copy_to_peer_in_stream(process& p, void* to, CUcontext, const void* from, CUcontext, std::size_t bytes,
                            CUstream on) {
  copy<both>(p, to, from, bytes, on);
}

void copy_to_peer(process& p, void* to, CUcontext to_owner, const void* from, CUcontext from_owner,
                  std::size_t bytes) {
  device::copy_between_contexts(p, *p.stream_of(nullptr), "cuMemcpyPeer", {to, {}, true}, {from, {}, true},
                                bytes,
                                {&p.current_context(), &p.context_of(to_owner), &p.context_of(from_owner)});
}

template <class Value>
void fill(process& p, const pitched& to, Value value, box size, ordering order) {
  require(!__builtin_mul_overflow(size.width, sizeof value, &size.width));
  device::fill(p, *p.stream_of(order.on), "cuMemset", to, {value, sizeof value}, size, order.waits);
}

template <class Value, class... Stream>
void set(process& p, void* start, Value value, std::size_t count, Stream... on) {
  fill(p, {start}, value, {count}, ordering_of(on...));
}

template <class Value, class... Stream>
void set_rows(process& p, void* start, std::size_t pitch, Value value, std::size_t width, std::size_t height,
              Stream... on) {
  fill(p, {start, {height > 1 ? pitch : width * sizeof value}}, value, {width, {height}}, ordering_of(on...));
}

}  // namespace

DEFAULT_STREAM_ENTRY("cuMemcpy", copy<neither>)
STREAM_ENTRY("cuMemcpyAsync", copy<neither, CUstream>)
DEFAULT_STREAM_ENTRY("cuMemcpyHtoD_v2", copy<target>)
STREAM_ENTRY("cuMemcpyHtoDAsync_v2", copy<target, CUstream>)
DEFAULT_STREAM_ENTRY("cuMemcpyDtoH_v2", copy<source>)
STREAM_ENTRY("cuMemcpyDtoHAsync_v2", copy<source, CUstream>)
DEFAULT_STREAM_ENTRY("cuMemcpyDtoD_v2", copy<both>)
STREAM_ENTRY("cuMemcpyDtoDAsync_v2", copy<both, CUstream>)
DEFAULT_STREAM_ENTRY("cuMemcpy2D_v2", copy_rows<>)
DEFAULT_STREAM_ENTRY("cuMemcpy2DUnaligned_v2", copy_rows<>)
STREAM_ENTRY("cuMemcpy2DAsync_v2", copy_rows<CUstream>)
DEFAULT_STREAM_ENTRY("cuMemcpy3D_v2", copy_box<>)
STREAM_ENTRY("cuMemcpy3DAsync_v2", copy_box<CUstream>)
DEFAULT_STREAM_ENTRY("cuMemcpyPeer", copy_to_peer)
STREAM_ENTRY("cuMemcpyPeerAsync", copy_to_peer_in_stream)
DEFAULT_STREAM_ENTRY("cuMemsetD8_v2", set<std::uint8_t>)
DEFAULT_STREAM_ENTRY("cuMemsetD16_v2", set<std::uint16_t>)
DEFAULT_STREAM_ENTRY("cuMemsetD32_v2", set<std::uint32_t>)
STREAM_ENTRY("cuMemsetD8Async", set<std::uint8_t, CUstream>)
STREAM_ENTRY("cuMemsetD16Async", set<std::uint16_t, CUstream>)
STREAM_ENTRY("cuMemsetD32Async", set<std::uint32_t, CUstream>)
DEFAULT_STREAM_ENTRY("cuMemsetD2D8_v2", set_rows<std::uint8_t>)
DEFAULT_STREAM_ENTRY("cuMemsetD2D16_v2", set_rows<std::uint16_t>)
DEFAULT_STREAM_ENTRY("cuMemsetD2D32_v2", set_rows<std::uint32_t>)
STREAM_ENTRY("cuMemsetD2D8Async", set_rows<std::uint8_t, CUstream>)
STREAM_ENTRY("cuMemsetD2D16Async", set_rows<std::uint16_t, CUstream>)
STREAM_ENTRY("cuMemsetD2D32Async", set_rows<std::uint32_t, CUstream>)

}  // namespace checker::api::driver_copy_calls
