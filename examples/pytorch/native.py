"""Builds launchers.cu, and calls it with tensors."""

import ctypes
import functools
from pathlib import Path

import torch
from torch import Tensor
from torch.utils import cpp_extension

FLOATS = (torch.float32, torch.float16, torch.bfloat16)


class Matrix(ctypes.Structure):
    """`tensor` in launchers.cu."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("rows", ctypes.c_int64),
        ("columns", ctypes.c_int64),
        ("stride", ctypes.c_int64),
        ("element_bytes", ctypes.c_int32),
        ("type", ctypes.c_int32),
    ]


@functools.cache
def library() -> ctypes.CDLL:
    here = Path(__file__).resolve().parent
    path = cpp_extension.load(
        "warpwise_launchers",
        [str(here / "launchers.cu")],
        extra_include_paths=[str(here.parents[1] / "include")],
        extra_cuda_cflags=["-O2"],
        is_python_module=False,
    )
    return ctypes.CDLL(path)


def _native(value: Tensor | float | bool | ctypes.c_int) -> object:
    if isinstance(value, ctypes.c_int):
        return value
    if isinstance(value, bool):
        return ctypes.c_int(value)
    if not isinstance(value, Tensor):
        return ctypes.c_float(value)
    kind = FLOATS.index(value.dtype) if value.dtype in FLOATS else len(FLOATS)
    return ctypes.byref(Matrix(value.data_ptr(), *value.shape, value.stride(0), value.element_size(), kind))


def launch(name: str, first: Tensor, *others: Tensor | float | bool | ctypes.c_int) -> None:
    """Queues a launcher on the current stream. Tensors are matrices whose rows are contiguous."""
    function = getattr(library(), name)
    function.restype = ctypes.c_char_p
    with torch.cuda.device(first.device):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := function(stream, *map(_native, (first, *others))):
            raise RuntimeError(f"warpwise::{name}: {error.decode()}")
