"""Top-k, sampling and routing, over the last dimension."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._checks import check_device, check_floats, check_shape, check_type, require
from ._native import flat, launch, operator


def routing_outputs(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    check_floats(logits=logits)
    require(1 <= k <= 16, f"k is {k}, not from 1 to 16")
    shape = (*logits.shape[:-1], k)
    return logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=torch.int32)


def check_per_row(logits: Tensor, dtype: torch.dtype, **tensors: Tensor | None) -> None:
    check_device(logits=logits, **tensors)
    check_type([dtype], **tensors)
    check_shape(logits.shape[:-1], **tensors)


@operator()
def topk_softmax(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    outputs = routing_outputs(logits, k)
    launch("topk_softmax", (logits.dtype,), *outputs, logits, renormalize)
    return outputs


@operator()
def route_grouped(
    logits: Tensor,
    bias: Tensor | None,
    k: int,
    groups: int,
    kept_groups: int,
    renormalize: bool = False,
    scale: float = 1.0,
) -> tuple[Tensor, Tensor]:
    outputs = routing_outputs(logits, k)
    check_device(logits=logits, bias=bias)
    check_type([torch.float32], bias=bias)
    check_shape(logits.shape[-1:], bias=bias)
    launch("route_grouped", (logits.dtype,), *outputs, logits, bias, groups, kept_groups, renormalize, scale)
    return outputs


@operator()
def top_k(
    logits: Tensor, k: int, sorted: bool = True, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    check_floats(logits=logits)
    check_per_row(logits, torch.int32, lengths=lengths)
    require(1 <= k <= 2048, f"k is {k}, not from 1 to 2,048")
    shape = (*logits.shape[:-1], k)
    outputs = logits.new_empty(shape), logits.new_empty(shape, dtype=torch.int32)
    launch("top_k", (logits.dtype,), *outputs, logits, sorted, flat(lengths))
    return outputs


def draw(
    logits: Tensor,
    seeds: Tensor,
    offsets: Tensor,
    for_all: Sequence[float],
    per_row: Sequence[Tensor | None],
    allowed: Tensor | None,
    log_probabilities: Tensor | None,
) -> Tensor:
    check_floats(logits=logits)
    temperatures, top_ks, top_ps, min_ps = per_row
    check_device(logits=logits, seeds=seeds, offsets=offsets)
    check_type([torch.int64], seeds=seeds, offsets=offsets)
    # A scalar is one number for all rows.
    check_shape(
        logits.shape[:-1], seeds=seeds if seeds.dim() else None, offsets=offsets if offsets.dim() else None
    )
    check_per_row(logits, torch.int32, top_ks=top_ks)
    check_per_row(logits, torch.float32, temperatures=temperatures, top_ps=top_ps, min_ps=min_ps)
    check_device(logits=logits, allowed=allowed)
    check_type([torch.int32], allowed=allowed)
    check_shape((*logits.shape[:-1], (logits.shape[-1] + 31) // 32), allowed=allowed)
    tokens = logits.new_empty(logits.shape[:-1], dtype=torch.int32)
    filters = [number if each is None else flat(each) for number, each in zip(for_all, per_row, strict=True)]
    outputs = flat(tokens), flat(log_probabilities)
    launch("sample", (logits.dtype,), *outputs, logits, allowed, *filters, flat(seeds), flat(offsets))
    return tokens


@operator()
def sample(
    logits: Tensor,
    seeds: Tensor,
    offsets: Tensor,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    temperatures: Tensor | None = None,
    top_ks: Tensor | None = None,
    top_ps: Tensor | None = None,
    min_ps: Tensor | None = None,
    allowed: Tensor | None = None,
) -> Tensor:
    per_row = temperatures, top_ks, top_ps, min_ps
    return draw(logits, seeds, offsets, (temperature, top_k, top_p, min_p), per_row, allowed, None)


@operator()
def sample_with_log_probability(
    logits: Tensor,
    seeds: Tensor,
    offsets: Tensor,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    temperatures: Tensor | None = None,
    top_ks: Tensor | None = None,
    top_ps: Tensor | None = None,
    min_ps: Tensor | None = None,
    allowed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    per_row = temperatures, top_ks, top_ps, min_ps
    logs = logits.new_empty(logits.shape[:-1], dtype=torch.float32)
    return draw(logits, seeds, offsets, (temperature, top_k, top_p, min_p), per_row, allowed, logs), logs
