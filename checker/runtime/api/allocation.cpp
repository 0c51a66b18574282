// Allocating and freeing every kind of memory, and asking about pointers.
#include "runtime/state.hpp"

using namespace checker::runtime;
using checker::machine::allocation;
using checker::machine::memory_kind;
using checker::machine::u64;

namespace {

constexpr u64 pitch_alignment = 512;

void allocate(state& s, void** pointer, std::size_t bytes, memory_kind kind, int device) {
  given(pointer) = nullptr;
  if (bytes == 0) return;
  const allocation* memory = s.memory.allocate(kind, bytes, device);
  require(memory != nullptr, cudaErrorMemoryAllocation);
  *pointer = std::bit_cast<void*>(memory->address());
}

cudaError_t allocate(void** pointer, std::size_t bytes, memory_kind kind) {
  return api_call([&](state& s) {
    s.streams.forbid_strict_capture(this_thread.capture_mode);
    allocate(s, pointer, bytes, kind, s.current_device());
  });
}

allocation* holder_of(state& s, const void* pointer) { return s.memory.find(std::bit_cast<u64>(pointer)); }

allocation& starting_at(state& s, const void* pointer, std::initializer_list<memory_kind> kinds,
                        cudaError_t otherwise = cudaErrorInvalidValue) {
  allocation* memory = holder_of(s, pointer);
  if (memory == nullptr || memory->address() != std::bit_cast<u64>(pointer) ||
      std::ranges::count(kinds, memory->kind()) == 0) {
    throw api_error{otherwise};
  }
  return *memory;
}

cudaError_t free_when_idle(void* pointer, std::initializer_list<memory_kind> kinds,
                           cudaError_t if_unknown = cudaErrorInvalidValue) {
  return api_call([&](state& s) {
    s.current_device();
    if (pointer == nullptr) return;
    s.streams.forbid_strict_capture(this_thread.capture_mode);
    const allocation& memory = starting_at(s, pointer, kinds, if_unknown);
    const int owner = memory.device();
    const bool is_for_all = memory.is_host_visible();
    for (int device = 0; device < s.model.devices; ++device) {
      if (is_for_all || device == owner || s.context.peers.contains({device, owner}))
        s.synchronise_device(device);
    }
    // Again, as another thread may have freed it meanwhile.
    s.memory.release(starting_at(s, pointer, kinds, if_unknown));
  });
}

/// A pool keeps nothing, so its handle need only name its device.
cudaMemPool_t pool_of(int device) {
  return std::bit_cast<cudaMemPool_t>(static_cast<std::intptr_t>(device) + 1);
}
int device_of(state& s, cudaMemPool_t pool) {
  return s.valid_device(static_cast<int>(std::bit_cast<std::intptr_t>(pool) - 1));
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return allocate(pointer, bytes, memory_kind::device);
}
RUNTIME_ENTRY cudaError_t cudaMallocManaged(void** pointer, std::size_t bytes) {
  return allocate(pointer, bytes, memory_kind::managed);
}
RUNTIME_ENTRY cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) {
  return allocate(pointer, bytes, memory_kind::pinned);
}
RUNTIME_ALIAS(cudaHostAlloc, cudaMallocHost)

RUNTIME_ENTRY cudaError_t cudaMallocPitch(void** pointer, std::size_t* pitch, std::size_t width,
                                          std::size_t height) {
  return api_call([&](state& s) {
    given(pitch) = checker::machine::round_up(width, pitch_alignment);
    std::size_t bytes = 0;
    require(*pitch >= width && !__builtin_mul_overflow(*pitch, height, &bytes), cudaErrorMemoryAllocation);
    allocate(s, pointer, bytes, memory_kind::device, s.current_device());
  });
}

RUNTIME_ENTRY cudaError_t cudaFree(void* pointer) {
  return free_when_idle(pointer, {memory_kind::device, memory_kind::managed});
}
RUNTIME_ENTRY cudaError_t cudaFreeHost(void* pointer) {
  return free_when_idle(pointer, {memory_kind::pinned});
}

RUNTIME_ENTRY cudaError_t cudaHostRegister(void* pointer, std::size_t bytes) {
  return api_call([&](state& s) {
    require(pointer != nullptr && bytes != 0 &&
            !checker::machine::window::is_device_address(std::bit_cast<u64>(pointer)));
    require(s.memory.adopt(pointer, bytes, s.current_device()) != nullptr,
            cudaErrorHostMemoryAlreadyRegistered);
  });
}

RUNTIME_ENTRY cudaError_t cudaHostUnregister(void* pointer) {
  return free_when_idle(pointer, {memory_kind::registered}, cudaErrorHostMemoryNotRegistered);
}

RUNTIME_ENTRY cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host) {
  return api_call([&](state& s) {
    require(given(holder_of(s, on_host)).is_host_visible());
    given(on_device) = on_host;
  });
}

RUNTIME_ENTRY cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t on) {
  return api_call(
      [&](state& s) { allocate(s, pointer, bytes, memory_kind::device, s.stream_of(on)->device); });
}
RUNTIME_PER_THREAD_FORM(cudaMallocAsync, _ptsz)

RUNTIME_ENTRY cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t bytes, cudaMemPool_t pool,
                                                  cudaStream_t on) {
  return api_call([&](state& s) {
    s.stream_of(on);
    allocate(s, pointer, bytes, memory_kind::device, device_of(s, pool));
  });
}
RUNTIME_PER_THREAD_FORM(cudaMallocFromPoolAsync, _ptsz)

RUNTIME_ENTRY cudaError_t cudaFreeAsync(void* pointer, cudaStream_t handle) {
  return api_call([&](state& s) {
    const stream_ptr on = s.stream_of(handle);
    if (pointer == nullptr) return;
    const u64 address = starting_at(s, pointer, {memory_kind::device}).address();
    const auto release = [&s, address] {
      if (const allocation* memory = s.memory.find(address)) s.memory.release(*memory);
    };
    // A graph's memory keeps its address from launch to launch, so it lasts as long as a copy of this task.
    const std::shared_ptr<void> with_graph(nullptr, [release, captured = on->capturing != nullptr](void*) {
      if (captured) release();
    });
    s.submit(*on, {on->device, on->capturing ? memory_call{[with_graph] {}} : memory_call{release}});
  });
}
RUNTIME_PER_THREAD_FORM(cudaFreeAsync, _ptsz)

RUNTIME_ENTRY cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return api_call([&](state& s) { given(pool) = pool_of(s.valid_device(device)); });
}
RUNTIME_ALIAS(cudaDeviceGetMemPool, cudaDeviceGetDefaultMemPool)

RUNTIME_ENTRY cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return api_call([&](state& s) {
    require(given(properties).location.type == cudaMemLocationTypeDevice, cudaErrorNotSupported);
    given(pool) = pool_of(s.valid_device(properties->location.id));
  });
}

RUNTIME_ENTRY cudaError_t cudaMemPoolDestroy() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaDeviceSetMemPool() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaMemPoolSetAttribute() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaMemPoolTrimTo() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaMemAdvise() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaMemAdvise_v2() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaMemPrefetchAsync() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaMemPrefetchAsync_v2() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaStreamAttachMemAsync() { return accept_hint(); }
RUNTIME_PER_THREAD_FORM(cudaMemPrefetchAsync, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaMemPrefetchAsync_v2, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamAttachMemAsync, _ptsz)

RUNTIME_ENTRY cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  return api_call([&](state& s) {
    constexpr u64 total = checker::machine::device_model::memory_bytes;
    if (free_bytes != nullptr) *free_bytes = total - s.memory.bytes_on(s.current_device());
    if (total_bytes != nullptr) *total_bytes = total;
  });
}

// Field by field, because the record is shorter in CUDA 12.
RUNTIME_ENTRY cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, void* pointer) {
  return api_call([&](state& s) {
    const allocation* memory = holder_of(s, pointer);
    given(attributes).type = memory == nullptr                        ? cudaMemoryTypeUnregistered
                             : memory->kind() == memory_kind::managed ? cudaMemoryTypeManaged
                             : memory->is_host_visible()              ? cudaMemoryTypeHost
                                                                      : cudaMemoryTypeDevice;
    attributes->device = memory == nullptr ? cudaInvalidDeviceId : std::max(memory->device(), 0);
    attributes->devicePointer = memory == nullptr ? nullptr : pointer;
    attributes->hostPointer = attributes->type == cudaMemoryTypeDevice ? nullptr : pointer;
  });
}
