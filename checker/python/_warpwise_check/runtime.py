"""The simulator's library, which the loader gives to whoever asks for the driver. See api/python.cpp."""

import ctypes

library = ctypes.CDLL("libcuda.so.1")

_address, _size = ctypes.c_void_p, ctypes.c_size_t
library.warpwise_copy_in_stream.argtypes = [_address, _address, _size, _address, _address, _size, _address]
library.cudaMemsetAsync.argtypes = [_address, ctypes.c_int, _size, _address]
library.cudaGetErrorString.restype = ctypes.c_char_p
library.warpwise_begin_test.restype = ctypes.c_char_p
library.warpwise_end_test.restype = ctypes.c_char_p


def expect_success(code: int) -> None:
    if code != 0:
        raise RuntimeError(f"CUDA error: {library.cudaGetErrorString(code).decode()}")


def refuse(message: str) -> RuntimeError:
    """Ends the process, unless a test is running: then the caller raises what this returns."""
    library.warpwise_refuse(message.encode())
    return RuntimeError(message)
