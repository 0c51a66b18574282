"""Fusions in Python, written as a user would first write them, each beside the same job in PyTorch."""

from typing import Any

import own_kernels  # noqa: F401
import torch
from torch import Tensor
from torch.nn import functional
from warpwise.torch import clamp, minimum, relu, row_kernel, rsqrt, sigmoid

EPSILON = 1e-6
RESIDUAL_GAIN = 2.2
LIMIT, SLOPE = 7.0, 1.702


@row_kernel
def deep_norm_kernel(
    row: Any, out: Tensor, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor
) -> None:
    """DeepNet's layer norm of a weighted sum."""
    v = row.load(x) + RESIDUAL_GAIN * row.load(residual)
    v = v - row.mean(v)
    row.store(out, v * rsqrt(row.mean(v * v) + EPSILON) * row.load(weight) + row.load(bias))


@row_kernel
def squared_relu_norm_kernel(row: Any, out: Tensor, gate: Tensor, up: Tensor, weight: Tensor) -> None:
    """BitNet's activation, and the norm after it."""
    positive = relu(row.load(gate))
    v = positive * positive * row.load(up)
    row.store(out, v * rsqrt(row.mean(v * v) + EPSILON) * row.load(weight))


@row_kernel
def clamped_swiglu_kernel(row: Any, out: Tensor, gate: Tensor, up: Tensor) -> None:
    """The activation of gpt-oss."""
    g = minimum(row.load(gate), LIMIT)
    row.store(out, g * sigmoid(SLOPE * g) * (clamp(row.load(up), -LIMIT, LIMIT) + 1))


def deep_norm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    total = x.float() + RESIDUAL_GAIN * residual.float()
    return functional.layer_norm(total, weight.shape, weight.float(), bias.float(), EPSILON).to(x.dtype)


def squared_relu_norm(gate: Tensor, up: Tensor, weight: Tensor) -> Tensor:
    product = gate.float().relu().square() * up
    return functional.rms_norm(product, weight.shape, weight.float(), EPSILON).to(gate.dtype)


def clamped_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    limited = gate.float().clamp(max=LIMIT)
    return (limited * torch.sigmoid(SLOPE * limited) * (up.float().clamp(-LIMIT, LIMIT) + 1)).to(gate.dtype)


def result_of(kernel: Any, *inputs: Tensor) -> Tensor:
    out = torch.empty_like(inputs[0])
    kernel(out, *inputs)
    return out
