// The runtime's copies and memsets, and the symbols that they may name.
#include "api/entry.hpp"
#include "api/shared/ordering.hpp"

namespace checker::api::runtime_copy_calls {
namespace {

using device::box;
using device::pitched;

void transfer(process& p, pitched to, pitched from, const box& size, cudaMemcpyKind kind, ordering order) {
  const device::stream_ptr on = p.stream_of(order.on);
  require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault, error::invalid_direction);
  to.is_for_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  from.is_for_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  device::copy(p, *on, "cudaMemcpy", to, from, size, order.waits);
}

void fill(process& p, const pitched& to, int value, const box& size, ordering order) {
  device::fill(p, *p.stream_of(order.on), "cudaMemset", to, {static_cast<std::uint8_t>(value)}, size,
               order.waits);
}

pitched corner_of(const cudaPitchedPtr& whole, cudaPos at = {}) {
  const std::size_t slice = whole.pitch * whole.ysize;
  return {static_cast<char*>(whole.ptr) + at.z * slice + at.y * whole.pitch + at.x,
          {whole.pitch, std::max(slice, whole.pitch)}};
}

box box_of(cudaExtent size) { return {size.width, {size.height, size.depth}}; }

machine::allocation& variable(process& p, const void* symbol) {
  const device::device_symbol* found = p.code.find(symbol, false);
  if (found == nullptr) throw device::failure{error::invalid_symbol};
  return p.code.storage_of(*found, p.current_device());
}

void* inside(process& p, const void* symbol, std::size_t offset, std::size_t bytes) {
  const machine::allocation& memory = variable(p, symbol);
  require(memory.holds(memory.address() + offset, bytes));
  return std::bit_cast<void*>(memory.address() + offset);
}

// `Stream` is CUstream or nothing.

template <class... Stream>
void copy(process& p, void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, Stream... on) {
  transfer(p, {to}, {from}, {bytes}, kind, ordering_of(on...));
}

template <class... Stream>
void copy_rows(process& p, void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
               std::size_t width, std::size_t height, cudaMemcpyKind kind, Stream... on) {
  transfer(p, {to, {to_pitch}}, {from, {from_pitch}}, {width, {height}}, kind, ordering_of(on...));
}

template <class... Stream>
void copy_box(process& p, const cudaMemcpy3DParms* what, Stream... on) {
  require(given(what).srcArray == nullptr && what->dstArray == nullptr, error::invalid_handle);
  transfer(p, corner_of(what->dstPtr, what->dstPos), corner_of(what->srcPtr, what->srcPos),
           box_of(what->extent), what->kind, ordering_of(on...));
}

void copy_to_peer_in_stream(process& p, void* to, int to_device, const void* from, int from_device,
                            std::size_t bytes, CUstream on) {
  for (const int device : {to_device, from_device}) p.valid_device(device);
  copy(p, to, from, bytes, cudaMemcpyDeviceToDevice, on);
}

void copy_to_peer(process& p, void* to, int to_device, const void* from, int from_device, std::size_t bytes) {
  device::copy_between_contexts(
      p, *p.stream_of(nullptr), "cudaMemcpyPeer", {to, {}, true}, {from, {}, true}, bytes,
      {&p.current_context(), &p.primary_context(to_device), &p.primary_context(from_device)});
}

template <class... Stream>
void copy_to_symbol(process& p, const void* symbol, const void* from, std::size_t bytes, std::size_t offset,
                    cudaMemcpyKind kind, Stream... on) {
  require(kind != cudaMemcpyDeviceToHost && kind != cudaMemcpyHostToHost, error::invalid_direction);
  copy(p, inside(p, symbol, offset, bytes), from, bytes, kind, on...);
}

template <class... Stream>
void copy_from_symbol(process& p, void* to, const void* symbol, std::size_t bytes, std::size_t offset,
                      cudaMemcpyKind kind, Stream... on) {
  require(kind != cudaMemcpyHostToDevice && kind != cudaMemcpyHostToHost, error::invalid_direction);
  copy(p, to, inside(p, symbol, offset, bytes), bytes, kind, on...);
}

template <class... Stream>
void set(process& p, void* start, int value, std::size_t bytes, Stream... on) {
  fill(p, {start}, value, {bytes}, ordering_of(on...));
}

template <class... Stream>
void set_rows(process& p, void* start, std::size_t pitch, int value, std::size_t width, std::size_t height,
              Stream... on) {
  fill(p, {start, {pitch}}, value, {width, {height}}, ordering_of(on...));
}

template <class... Stream>
void set_box(process& p, cudaPitchedPtr whole, int value, cudaExtent size, Stream... on) {
  fill(p, corner_of(whole), value, box_of(size), ordering_of(on...));
}

void get_symbol_address(process& p, void** address, const void* symbol) {
  given(address) = inside(p, symbol, 0, 0);
}
void get_symbol_size(process& p, std::size_t* bytes, const void* symbol) {
  given(bytes) = variable(p, symbol).size();
}

}  // namespace

DEFAULT_STREAM_ENTRY("cudaMemcpy", copy<>)
STREAM_ENTRY("cudaMemcpyAsync", copy<CUstream>)
DEFAULT_STREAM_ENTRY("cudaMemcpy2D", copy_rows<>)
STREAM_ENTRY("cudaMemcpy2DAsync", copy_rows<CUstream>)
DEFAULT_STREAM_ENTRY("cudaMemcpy3D", copy_box<>)
STREAM_ENTRY("cudaMemcpy3DAsync", copy_box<CUstream>)
ENTRY("cudaMemcpyPeer", copy_to_peer)
ENTRY("cudaMemcpyPeerAsync", copy_to_peer_in_stream)
DEFAULT_STREAM_ENTRY("cudaMemcpyToSymbol", copy_to_symbol<>)
STREAM_ENTRY("cudaMemcpyToSymbolAsync", copy_to_symbol<CUstream>)
DEFAULT_STREAM_ENTRY("cudaMemcpyFromSymbol", copy_from_symbol<>)
STREAM_ENTRY("cudaMemcpyFromSymbolAsync", copy_from_symbol<CUstream>)
DEFAULT_STREAM_ENTRY("cudaMemset", set<>)
STREAM_ENTRY("cudaMemsetAsync", set<CUstream>)
DEFAULT_STREAM_ENTRY("cudaMemset2D", set_rows<>)
STREAM_ENTRY("cudaMemset2DAsync", set_rows<CUstream>)
DEFAULT_STREAM_ENTRY("cudaMemset3D", set_box<>)
STREAM_ENTRY("cudaMemset3DAsync", set_box<CUstream>)
ENTRY("cudaGetSymbolAddress", get_symbol_address)
ENTRY("cudaGetSymbolSize", get_symbol_size)

}  // namespace checker::api::runtime_copy_calls
