"""Calls the launchers of launchers.cuh with tensors, and makes operators of the functions that do."""

import ctypes
import functools
import inspect
import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from .._build import load_library
from ._autograd import autograd_kernel

Function = TypeVar("Function", bound=Callable[..., Any])

_CPP_TYPES = {
    torch.float32: "float",
    torch.float16: "__half",
    torch.bfloat16: "__nv_bfloat16",
    torch.float8_e4m3fn: "__nv_fp8_e4m3",
    torch.float8_e5m2: "__nv_fp8_e5m2",
    torch.uint8: "std::uint8_t",
    torch.int16: "std::int16_t",
    torch.int32: "std::int32_t",
    torch.int64: "std::int64_t",
}

_library = torch.library.Library("warpwise", "DEF")
_is_tracing = ContextVar("is_tracing", default=False)


def operator(*mutated: str) -> Callable[[Function], Function]:
    """While torch.compile traces, the function checks and allocates, but launches nothing."""

    def register(function: Function) -> Function:
        def trace(*arguments: Any, **named: Any) -> Any:
            before = _is_tracing.set(True)
            try:
                return function(*arguments, **named)
            finally:
                _is_tracing.reset(before)

        name = function.__name__
        _library.define(torch.library.infer_schema(function, mutates_args=mutated, op_name=name))
        _library.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"warpwise::{name}", trace, lib=_library)
        parameters = list(inspect.signature(function).parameters)
        _library.impl(name, autograd_kernel(name, [parameters.index(each) for each in mutated]), "Autograd")
        return function

    return register


class _Argument(ctypes.Structure):
    """`argument` in launchers.cuh."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("rows", ctypes.c_int64),
        ("columns", ctypes.c_int64),
        ("stride", ctypes.c_int64),
        ("element_bytes", ctypes.c_int64),
        ("number", ctypes.c_double),
    ]


@dataclass
class Rows:
    """A tensor whose rows are its last dimensions. A bare tensor stands for one that is read, by its last."""

    tensor: Tensor
    dimensions: int = 1
    is_written: bool = False

    def as_matrix(self) -> Tensor:
        """It is copied only if its strides demand that."""
        x, split = self.tensor, self.tensor.dim() - self.dimensions
        rows = x.reshape(math.prod(x.shape[:split]), math.prod(x.shape[split:]))
        if rows.stride(1) != 1 and rows.shape[1] > 1:
            rows = rows.contiguous()
        if self.is_written and rows.numel() != 0 and rows.data_ptr() != x.data_ptr():
            raise ValueError(
                "warpwise: a tensor that is written in place needs contiguous, evenly spaced rows"
            )
        return rows


def written(tensor: Tensor, dimensions: int = 1) -> Rows:
    return Rows(tensor, dimensions, True)


def flat(tensor: Tensor | None) -> Rows | None:
    return None if tensor is None else Rows(tensor, tensor.dim())


Value: TypeAlias = Rows | Tensor | float | None


def _as_argument(value: Tensor | float | None) -> _Argument:
    if not isinstance(value, Tensor):
        return _Argument(number=0 if value is None else value)
    return _Argument(value.data_ptr(), *value.shape, value.stride(0), value.element_size())


def _in_cpp(parameter: torch.dtype | bool | str) -> str:
    return _CPP_TYPES[parameter] if isinstance(parameter, torch.dtype) else str(parameter).lower()


@functools.cache
def _launcher(name: str, parameters: tuple[torch.dtype | bool | str, ...], device: int) -> Any:
    """Each set of types is built when it is first used, since all of them would take minutes."""
    instance = f"{name}<{', '.join(map(_in_cpp, parameters))}>"
    source = f"#include <torch/launchers.cuh>\nWARPWISE_EXPORT_LAUNCHER({instance})\n"
    major, minor = torch.cuda.get_device_capability(device)
    function = load_library(source, 10 * major + minor).warpwise_launch
    function.restype = ctypes.c_char_p
    return function


def launch(name: str, parameters: tuple[torch.dtype | bool | str, ...], *values: Value) -> None:
    """Queues a launcher with those template parameters on the current stream. None is an empty matrix."""
    if _is_tracing.get():
        return
    # Any copies live until the kernel is queued.
    held = [Rows(each) if isinstance(each, Tensor) else each for each in values]
    matrices = [each.as_matrix() if isinstance(each, Rows) else each for each in held]
    device = next(each.device.index for each in matrices if isinstance(each, Tensor))
    arguments = (_Argument * len(values))(*map(_as_argument, matrices))
    with torch.cuda.device(device):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := _launcher(name, parameters, device)(stream, arguments):
            raise RuntimeError(f"warpwise::{name}: {error.decode()}")
    # Autograd finds by the version that a tensor which it saved has changed.
    for each in held:
        if isinstance(each, Rows) and each.is_written:
            torch.autograd.graph.increment_version(each.tensor)
