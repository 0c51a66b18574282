"""The former way to call a launcher with its outputs first. New programs use the operators."""

from collections.abc import Callable

import torch
import warpwise_ops  # noqa: F401
from torch import Tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def library() -> None:
    """There is nothing to do ahead: each operator builds on first use."""


def launch(name: str, first: Tensor, *others: Tensor | float | bool) -> None:
    """Queues a launcher on the current stream. Tensors are matrices whose rows are contiguous."""
    ops = torch.ops.warpwise
    calls: dict[str, Callable[..., object]] = {
        "rms_norm": lambda out, x, weight, epsilon: out.copy_(ops.rms_norm(x, weight[0], epsilon)),
        "add_rms_norm": lambda out, residual, x, weight, epsilon: out.copy_(
            ops.add_rms_norm(x, residual, weight[0], epsilon)
        ),
        "softmax": lambda out, x, temperature: out.copy_(ops.softmax(x, temperature)),
        "topk_softmax": lambda weights, experts, x, renormalize: list(
            map(Tensor.copy_, (weights, experts), ops.topk_softmax(x, weights.shape[1], renormalize))
        ),
        "quantize_fp8": lambda out, scales, x: list(map(Tensor.copy_, (out, scales), ops.quantize_fp8(x))),
        "transpose": lambda out, x: out.copy_(ops.transpose(x)),
        "gather_rows": lambda out, pool, indices: out.copy_(ops.gather_rows(pool, indices[0])),
        "scatter_rows": lambda pool, rows, indices: ops.scatter_rows(pool, indices[0], rows),
    }
    calls[name](first, *others)
