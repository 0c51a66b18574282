"""Fusions in Python, written as a user would first write them, each beside the same job in PyTorch."""

from typing import Any

import own_kernels  # noqa: F401
import torch
from torch import Tensor
from torch.nn import functional
from warpwise.torch import gelu_tanh, row_kernel, rsqrt, silu

EPSILON = 1e-6


@row_kernel
def gated_norm_kernel(row: Any, out: Tensor, x: Tensor, gate: Tensor, weight: Tensor, epsilon: float) -> None:
    v = row.load(x)
    row.store(out, v * rsqrt(row.mean(v * v) + epsilon) * row.load(weight) * silu(row.load(gate)))


@row_kernel
def sandwich_kernel(
    row: Any, out: Tensor, total: Tensor, x: Tensor, residual: Tensor, after: Tensor, before: Tensor
) -> None:
    """Gemma's two norms round the residual's sum."""
    v = row.load(x)
    v = row.store(total, v * rsqrt(row.mean(v * v) + EPSILON) * (1 + row.load(after)) + row.load(residual))
    row.store(out, v * rsqrt(row.mean(v * v) + EPSILON) * (1 + row.load(before)))


@row_kernel(types={"out": torch.int8, "scales": torch.float32})
def gelu_int8_kernel(row: Any, out: Tensor, scales: Tensor, gate: Tensor, up: Tensor) -> None:
    v = gelu_tanh(row.load(gate)) * row.load(up)
    scale = row.max(abs(v)) / 127
    scales[row.index()] = scale
    row.store(out, v / scale)


def normed(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPSILON)


def gated_norm(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    return (normed(x.float()) * weight * functional.silu(gate.float())).to(x.dtype)


def gated_norm_by_formula(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    out = torch.empty_like(x)
    gated_norm_kernel(out, x, gate, weight, EPSILON)
    return out


def sandwich(x: Tensor, residual: Tensor, after: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
    total = (normed(x.float()) * (1 + after.float()) + residual).to(x.dtype)
    return (normed(total.float()) * (1 + before.float())).to(x.dtype), total


def sandwich_by_formula(x: Tensor, residual: Tensor, after: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
    out, total = torch.empty_like(x), torch.empty_like(x)
    sandwich_kernel(out, total, x, residual, after, before)
    return out, total


def gelu_product(gate: Tensor, up: Tensor) -> Tensor:
    return functional.gelu(gate.float(), approximate="tanh") * up


def gelu_int8(gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    product = gelu_product(gate, up)
    scales = product.abs().amax(-1) / 127
    return (product / scales.unsqueeze(-1)).round().to(torch.int8), scales


def gelu_int8_by_formula(gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    out, scales = torch.empty_like(gate, dtype=torch.int8), gate.new_empty(len(gate), dtype=torch.float32)
    gelu_int8_kernel(out, scales, gate, up)
    return out, scales
