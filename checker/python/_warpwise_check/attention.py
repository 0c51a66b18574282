"""PyTorch's three fused kernels of attention, which have no version for the CPU."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from .calls import Call


def for_each_head(call: Call, name: str) -> torch.Tensor:
    """Several heads of queries may share their keys and values."""
    shared: torch.Tensor = call.given[name]
    return shared.float().repeat_interleave(call.given["query"].size(1) // shared.size(1), 1)


def scale_of(call: Call) -> float:
    scale: float | None = call.given.get("scale")
    return 1 / math.sqrt(call.given["query"].size(-1)) if scale is None else scale


def scores_of(call: Call) -> torch.Tensor:
    if call.given.get("dropout_p") or call.given.get("return_debug_mask"):
        raise NotImplementedError("its dropout is not simulated; choose SDPBackend.MATH for that")
    scores = for_each_head(call, "query") @ for_each_head(call, "key").mT * scale_of(call)
    if (bias := call.given.get("attn_bias")) is not None:
        scores += bias
    if call.given.get("is_causal"):
        queries, keys = scores.shape[-2:]
        # FlashAttention lines the last query up with the last key, and the others the first with the first.
        shift = keys - queries if "flash" in call.name else 0
        scores.masked_fill_(torch.ones(queries, keys, dtype=torch.bool).triu(shift + 1), -math.inf)
    return scores


def weights_of(scores: torch.Tensor) -> torch.Tensor:
    """A query that sees no key has a result of 0."""
    return scores.softmax(-1).masked_fill_(scores.isneginf().all(-1, keepdim=True), 0)


def blank_results(call: Call) -> list[Any]:
    return [
        torch.empty_strided(each.shape, each.stride(), dtype=each.dtype).zero_()
        if isinstance(each, torch.Tensor)
        else each
        for each in call.on_meta()[0].run()
    ]


def forward(call: Call) -> Any:
    scores = scores_of(call)
    out, log_sums, *others = blank_results(call)
    out.copy_(weights_of(scores) @ for_each_head(call, "value"))
    # One of the kernels pads its rows, and one adds a dimension.
    if log_sums.numel() != 0:
        log_sums.flatten(2)[..., : scores.size(2)] = scores.logsumexp(-1)
    return out, log_sums, *others


def backward(call: Call) -> Any:
    weights = weights_of(scores_of(call))
    of_out = next(call.given[name] for name in ("grad_out", "grad_out_") if name in call.given).float()
    of_weights = of_out @ for_each_head(call, "value").mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))
    of_products = of_scores * scale_of(call)
    results = blank_results(call)
    gradients = (
        of_products @ for_each_head(call, "key"),
        of_products.mT @ for_each_head(call, "query"),
        weights.mT @ of_out,
    )
    for result, gradient in zip(results, gradients, strict=False):
        result.copy_(gradient.unflatten(1, (result.size(1), -1)).sum(2))
    if len(results) > 3 and results[3] is not None:
        results[3].copy_(of_scores.sum_to_size(results[3].shape))
    return tuple(results)


FORMS: dict[str, Callable[[Call], Any]] = {
    f"aten::_scaled_dot_product_{kernel}_attention{suffix}": function
    for kernel in ("cudnn", "efficient", "flash")
    for suffix, function in (("", forward), ("_backward", backward))
}
