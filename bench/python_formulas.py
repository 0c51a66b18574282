"""Fusions in Python, written as a user would first write them, each beside the same job in PyTorch."""

from typing import Any

import own_kernels  # noqa: F401
import torch
from torch import Tensor
from torch.nn import functional
from warpwise.torch import row_kernel, rsqrt, sigmoid, tanh

EPSILON = 1e-6
STEEPNESS = 0.5


@row_kernel
def dynamic_tanh_kernel(row: Any, out: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> None:
    """What "Transformers without Normalization" puts in the place of a norm."""
    row.store(out, tanh(STEEPNESS * row.load(x)) * row.load(weight) + row.load(bias))


@row_kernel
def spherical_step_kernel(row: Any, out: Tensor, x: Tensor, update: Tensor, rates: Tensor) -> None:
    """The residual connection of nGPT, which keeps each row on the unit sphere."""
    start, aim = row.load(x), row.load(update)
    v = start + row.load(rates) * (aim * rsqrt(row.sum(aim * aim) + EPSILON) - start)
    row.store(out, v * rsqrt(row.sum(v * v) + EPSILON))


@row_kernel
def gated_head_norm_kernel(row: Any, out: Tensor, x: Tensor, gate: Tensor, weight: Tensor) -> None:
    """The RMS norm of each head of 128 columns, and the gate after it, as in Kimi's linear attention."""
    v = row.load(x)
    normed = v * rsqrt(row.sum(v * v, groups=128) / 128 + EPSILON)
    row.store(out, normed * row.load(weight) * sigmoid(row.load(gate)))


def dynamic_tanh(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return (torch.tanh(STEEPNESS * x.float()) * weight + bias).to(x.dtype)


def on_sphere(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().sum(-1, keepdim=True) + EPSILON)


def spherical_step(x: Tensor, update: Tensor, rates: Tensor) -> Tensor:
    return on_sphere(x.float() + rates * (on_sphere(update.float()) - x)).to(x.dtype)


def gated_head_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    normed = functional.rms_norm(x.float().unflatten(-1, (-1, 128)), [128], eps=EPSILON).flatten(-2)
    return (normed * weight * torch.sigmoid(gate.float())).to(x.dtype)


def result_of(kernel: Any, *inputs: Tensor) -> Tensor:
    out = torch.empty_like(inputs[0])
    kernel(out, *inputs)
    return out
