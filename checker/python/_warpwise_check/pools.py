"""Tells the simulator of each tensor and array that PyTorch's and CuPy's pools hand out."""

from __future__ import annotations

import ctypes
from pathlib import Path
from types import ModuleType
from typing import Any

from .runtime import library

ALLOCATOR_SYMBOL = "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
# In the allocator's table of virtual functions, `allocate` follows the two forms of the destructor.
ALLOCATE_SLOT = 2
# A table has this many entries before the first function, and fewer than this many in all.
TABLE_HEADER, TABLE_LENGTH = 2, 160
TRACE_SYMBOL = "_ZN3c104impl8GPUTrace13gpuTraceStateE"

# The allocator points into these for good.
_tables: list[Any] = []


def leave_gaps_between_tensors(torch: ModuleType) -> None:
    """Gives the allocator a copy of its table of virtual functions, with the simulator's `allocate` in it."""
    c10 = ctypes.CDLL(str(Path(torch.__path__[0], "lib", "libc10_cuda.so")))
    allocator = ctypes.POINTER(ctypes.c_size_t).from_address(
        ctypes.cast(c10[ALLOCATOR_SYMBOL], ctypes.c_void_p).value or 0
    )
    header_bytes = TABLE_HEADER * ctypes.sizeof(ctypes.c_size_t)
    table_type = ctypes.c_size_t * TABLE_LENGTH
    table = table_type.from_buffer_copy(table_type.from_address(allocator[0] - header_bytes))
    table[TABLE_HEADER + ALLOCATE_SLOT] = library.warpwise_add_gaps_to(table[TABLE_HEADER + ALLOCATE_SLOT])
    _tables.append(table)
    allocator[0] = ctypes.addressof(table) + header_bytes


def keep_errors_across_trace(torch: ModuleType) -> None:
    """See api/pytorch_trace.cpp, whose `python_calls` has these functions in this order."""
    c10 = ctypes.CDLL(str(Path(torch.__path__[0], "lib", "libc10.so")))
    names = ("Py_IsInitialized", "PyGILState_Ensure", "PyGILState_Release", "PyErr_Fetch", "PyErr_Restore")
    calls = (ctypes.c_void_p * len(names))(
        *(ctypes.cast(ctypes.pythonapi[each], ctypes.c_void_p) for each in names)
    )
    library.warpwise_keep_errors_across_trace(c10[TRACE_SYMBOL], calls)


def watch_pytorch(torch: ModuleType) -> None:
    # With the other backends, each tensor is its own allocation, made by CUDA or by the program.
    if not library.warpwise_pool_gap_bytes() or torch.cuda.get_allocator_backend() != "native":
        return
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
        library.warpwise_pool_allocated(address, size, current_stream(current_device()), name, False)

    leave_gaps_between_tensors(torch)
    _gpu_trace.register_callback_for_memory_allocation(note_allocation)
    _gpu_trace.register_callback_for_memory_deallocation(library.warpwise_pool_freed)
    torch._C._activate_gpu_trace()
    keep_errors_across_trace(torch)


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
