"""Importing this registers the checkout's operators. `call` runs the benchmarks' own CUDA files."""

import ctypes
import functools
import sys
from pathlib import Path

import torch
from torch import Tensor

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "python"))
import warpwise.torch  # noqa: E402, F401
from warpwise._build import Library, load_library  # noqa: E402


@functools.cache
def library(file: str) -> ctypes.CDLL:
    major, minor = torch.cuda.get_device_capability()
    return load_library(Library(file, (HERE / file).read_text(), 10 * major + minor))


def call(file: str, function: str, *values: object) -> None:
    """The function takes the stream first, and pointers for tensors."""
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    arguments = (ctypes.c_void_p(each.data_ptr()) if isinstance(each, Tensor) else each for each in values)
    if error := getattr(library(file), function)(stream, *arguments):
        raise RuntimeError(f"{function} failed with CUDA error {error}")
