"""Norms, softmax and gated activations, over the last dimension."""

from torch import Tensor

from ._checks import check_floats, check_shape, require
from ._native import launch, operator, written


def check_norm(x: Tensor, weight: Tensor, residual: Tensor | None = None, bias: Tensor | None = None) -> None:
    check_floats(x=x, residual=residual, weight=weight, bias=bias)
    check_shape(x.shape, residual=residual)
    check_shape(x.shape[-1:], weight=weight, bias=bias)


def gated_shape(x: Tensor) -> tuple[int, ...]:
    check_floats(x=x)
    if x.shape[-1] % 2 != 0:
        raise ValueError(f"warpwise: x needs two halves, but its last dimension is {x.shape[-1]}")
    return (*x.shape[:-1], x.shape[-1] // 2)


def is_by_tanh(approximate: str) -> bool:
    require(approximate in ("none", "tanh"), f"approximate is {approximate!r}, not 'none' or 'tanh'")
    return approximate == "tanh"


@operator()
def rms_norm(x: Tensor, weight: Tensor, epsilon: float, one_plus: bool = False) -> Tensor:
    check_norm(x, weight)
    out = x.new_empty(x.shape)
    launch("rms_norm", (x.dtype, one_plus), out, x, weight, epsilon)
    return out


@operator("residual")
def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, epsilon: float, one_plus: bool = False
) -> Tensor:
    check_norm(x, weight, residual)
    out = x.new_empty(x.shape)
    launch("add_rms_norm", (x.dtype, one_plus), out, written(residual), x, weight, epsilon)
    return out


@operator()
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None, epsilon: float) -> Tensor:
    check_norm(x, weight, bias=bias)
    out = x.new_empty(x.shape)
    launch("layer_norm", (x.dtype,), out, x, weight, bias, epsilon)
    return out


@operator()
def softmax(x: Tensor, temperature: float = 1.0) -> Tensor:
    check_floats(x=x)
    out = x.new_empty(x.shape)
    launch("softmax", (x.dtype,), out, x, temperature)
    return out


@operator()
def silu_mul(x: Tensor) -> Tensor:
    out = x.new_empty(gated_shape(x))
    launch("silu_mul", (x.dtype,), out, x)
    return out


@operator()
def gelu_mul(x: Tensor, approximate: str = "none") -> Tensor:
    out = x.new_empty(gated_shape(x))
    launch("gelu_mul", (x.dtype,), out, x, is_by_tanh(approximate))
    return out
