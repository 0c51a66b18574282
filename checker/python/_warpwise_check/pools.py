"""Tells the simulator of each tensor and array that PyTorch's and CuPy's pools hand out."""

from __future__ import annotations

import contextvars
import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .runtime import library

ALLOCATOR_SYMBOL = "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
HOST_ALLOCATOR_SYMBOL = "_ZN2at16getHostAllocatorEN3c1010DeviceTypeE"
CUDA_DEVICE_TYPE = 1
# In an allocator's table of virtual functions, `allocate` follows the two forms of the destructor.
ALLOCATE_SLOT = 2
# A table has this many entries before the first function, and fewer than this many in all.
TABLE_HEADER, TABLE_LENGTH = 2, 160
TRACE_SYMBOL = "_ZN3c104impl8GPUTrace13gpuTraceStateE"

# The allocators point into these for good.
_tables: list[Any] = []
_allocates_for_graph = contextvars.ContextVar("allocates_for_graph", default=False)


def part_of(torch: ModuleType, name: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(torch.__path__[0], "lib", name)))


def replace_allocate(allocator_address: int, replacement_for: Callable[[int], int]) -> None:
    """Gives an allocator a copy of its table of virtual functions, with the simulator's `allocate` in it."""
    allocator = ctypes.cast(allocator_address, ctypes.POINTER(ctypes.c_size_t))
    header_bytes = TABLE_HEADER * ctypes.sizeof(ctypes.c_size_t)
    table_type = ctypes.c_size_t * TABLE_LENGTH
    table = table_type.from_buffer_copy(table_type.from_address(allocator[0] - header_bytes))
    table[TABLE_HEADER + ALLOCATE_SLOT] = replacement_for(table[TABLE_HEADER + ALLOCATE_SLOT])
    _tables.append(table)
    allocator[0] = ctypes.addressof(table) + header_bytes


def keep_errors_across_trace(torch: ModuleType) -> None:
    """See api/pytorch_trace.cpp, whose `python_calls` has these functions in this order."""
    names = ("Py_IsInitialized", "PyGILState_Ensure", "PyGILState_Release", "PyErr_Fetch", "PyErr_Restore")
    calls = (ctypes.c_void_p * len(names))(
        *(ctypes.cast(ctypes.pythonapi[each], ctypes.c_void_p) for each in names)
    )
    library.warpwise_keep_errors_across_trace(part_of(torch, "libc10.so")[TRACE_SYMBOL], calls)


def watch_pytorch(torch: ModuleType) -> None:
    if not library.warpwise_pool_gap_bytes():
        return
    host_allocator_of = part_of(torch, "libtorch_cpu.so")[HOST_ALLOCATOR_SYMBOL]
    host_allocator_of.restype = ctypes.c_size_t
    replace_allocate(host_allocator_of(CUDA_DEVICE_TYPE), library.warpwise_watch_pinned)
    # With the other backends, each tensor is its own allocation, made by CUDA or by the program.
    if torch.cuda.get_allocator_backend() == "native":
        watch_caching_allocator(torch)


def watch_caching_allocator(torch: ModuleType) -> None:
    from torch.cuda import _gpu_trace

    current_stream, current_device = torch._C._cuda_getCurrentRawStream, torch._C._cuda_getDevice

    def requested_at(address: int) -> int:
        blocks = (block for segment in torch.cuda.memory_snapshot() for block in segment["blocks"])
        return next((each["requested_size"] for each in blocks if each["address"] == address), 0)

    def note_allocation(address: int) -> None:
        size, name = library.warpwise_take_bytes_of_new_tensor(), b"a tensor"
        if size == 0:
            # An extension has called raw_alloc, which has no gap.
            size, name = requested_at(address), b"a buffer"
        if _allocates_for_graph.get():
            library.warpwise_note_graphs_tensor(address, size)
        else:
            library.warpwise_pool_allocated(address, size, current_stream(current_device()), name, False)

    allocator = ctypes.cast(
        part_of(torch, "libc10_cuda.so")[ALLOCATOR_SYMBOL], ctypes.POINTER(ctypes.c_size_t)
    )
    replace_allocate(allocator[0], library.warpwise_add_gaps_to)
    _gpu_trace.register_callback_for_memory_allocation(note_allocation)
    _gpu_trace.register_callback_for_memory_deallocation(library.warpwise_pool_freed)
    torch._C._activate_gpu_trace()
    keep_errors_across_trace(torch)


def adapt_graph_trees(trees: ModuleType) -> None:
    """In its mode "reduce-overhead", torch.compile copies a graph's inputs into its pool before the capture.
    It then frees them, and goes on using their addresses for as long as the graph lives."""
    allocate = trees.CUDAGraphNode._allocate_and_copy_recording_inputs

    @functools.wraps(allocate)
    def allocate_for_graph(*args: Any, **kwargs: Any) -> Any:
        before = _allocates_for_graph.set(True)
        try:
            return allocate(*args, **kwargs)
        finally:
            _allocates_for_graph.reset(before)

    trees.CUDAGraphNode._allocate_and_copy_recording_inputs = allocate_for_graph


class Piece:
    """Keeps a block of CuPy's pool for as long as an array uses it."""

    def __init__(self, block: Any) -> None:
        self.block = block
        # At exit, this module's names may be gone.
        self.note_free = library.warpwise_pool_freed

    def __del__(self) -> None:
        self.note_free(self.block.ptr)


def adapt_cupy(cupy: ModuleType) -> None:
    cuda = cupy.cuda
    allocate = cuda.MemoryPool.malloc

    def allocate_piece(pool: Any, size: int) -> Any:
        gap = library.warpwise_pool_gap_bytes()
        if size == 0 or gap == 0:
            return allocate(pool, size)
        block = allocate(pool, size + gap)
        library.warpwise_pool_allocated(block.ptr, size, cuda.get_current_stream().ptr, b"an array", False)
        return cuda.MemoryPointer(cuda.UnownedMemory(block.ptr, size, Piece(block), block.device_id), 0)

    pool = type("MemoryPool", (type(cupy._default_memory_pool),), {"malloc": allocate_piece})()
    vars(cupy)["_default_memory_pool"] = pool
    cuda.set_allocator(pool.malloc)
