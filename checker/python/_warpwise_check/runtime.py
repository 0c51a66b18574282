"""The simulator's library, which the loader gives to whoever asks for the driver. See api/python.cpp."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator

library = ctypes.CDLL("libcuda.so.1")

_address, _size = ctypes.c_void_p, ctypes.c_size_t
library.warpwise_copy_in_stream.argtypes = [_address, _address, _address, _address, _address]
library.warpwise_capture_step.argtypes = [_address, _address, _size]
library.warpwise_find_unwritten.argtypes = [_address, _address, _address]
library.cudaMemsetAsync.argtypes = [_address, ctypes.c_int, _size, _address]
library.warpwise_pool_allocated.argtypes = [_address, _size, _address, ctypes.c_char_p, ctypes.c_int]
library.warpwise_note_graphs_tensor.argtypes = [_address, _size]
library.warpwise_pool_freed.argtypes = [_address]
library.warpwise_pool_gap_bytes.restype = _size
library.warpwise_add_gaps_to.argtypes = library.warpwise_watch_pinned.argtypes = [_address]
library.warpwise_add_gaps_to.restype = library.warpwise_watch_pinned.restype = _address
library.warpwise_take_bytes_of_new_tensor.restype = _size
library.warpwise_read_lines_by.argtypes = [ctypes.c_int, ctypes.c_int, _address, _size]
library.cudaGetErrorString.restype = ctypes.c_char_p
library.warpwise_begin_test.restype = ctypes.c_char_p
library.warpwise_end_test.restype = ctypes.c_char_p


def expect_success(code: int) -> None:
    if code != 0:
        raise RuntimeError(f"CUDA error: {library.cudaGetErrorString(code).decode()}")


@functools.cache
def note_unchecked(name: str) -> None:
    """The report lists it as computed on the CPU."""
    library.warpwise_note_unchecked(name.encode())


def refuse(message: str) -> RuntimeError:
    """Ends the process, unless a test is running: then the caller raises what this returns."""
    library.warpwise_refuse(message.encode())
    return RuntimeError(message)


@contextlib.contextmanager
def relying_on(package: str) -> Iterator[None]:
    """For code that uses a package's private names, which another version of it may lack."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        version = getattr(sys.modules.get(package), "__version__", "of an unknown version")
        raise refuse(
            f"{package} {version} lacks something that the checker hooks ({error}). "
            f"Use a newer warpwise-check, or a version of {package} that its manual lists"
        ) from error
