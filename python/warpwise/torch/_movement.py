"""Transposing, gathering and scattering, for elements of any type."""

import torch
from torch import Tensor

from ._checks import INDICES, check_device, check_shape, check_type, require
from ._native import launch, operator, written

WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}


def check_pool(pool: Tensor, indices: Tensor) -> None:
    check_device(pool=pool, indices=indices)
    require(pool.dim() == 2 and indices.dim() == 1, "the pool must be a matrix, and the indices a vector")
    check_type(INDICES, indices=indices)


@operator()
def transpose(x: Tensor) -> Tensor:
    check_device(x=x)
    if x.dim() != 2:
        raise ValueError(f"warpwise: transpose takes a matrix, not the shape {tuple(x.shape)}")
    if x.element_size() not in WORDS:
        raise TypeError(f"warpwise: transpose takes elements of 1, 2 or 4 bytes, not {x.dtype}")
    out = x.new_empty((x.shape[1], x.shape[0]))
    launch("transpose", (WORDS[x.element_size()],), out, x)
    return out


@operator()
def gather_rows(pool: Tensor, indices: Tensor) -> Tensor:
    check_pool(pool, indices)
    out = pool.new_empty((indices.shape[0], pool.shape[1]))
    launch("gather_rows", (indices.dtype,), out, pool, indices)
    return out


@operator("pool")
def scatter_rows(pool: Tensor, indices: Tensor, rows: Tensor) -> None:
    check_pool(pool, indices)
    check_device(pool=pool, rows=rows)
    check_type([pool.dtype], rows=rows)
    check_shape((indices.shape[0], pool.shape[1]), rows=rows)
    launch("scatter_rows", (indices.dtype,), written(pool), rows, indices)
