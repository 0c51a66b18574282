"""The shapes of results in fp8 and fp4, and the twins of an operator that give those results."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, dtype

GROUP_SIZE = 128


def divide_up(count: int, by: int) -> int:
    return (count + by - 1) // by


def block_scales(x: Tensor, scales: str) -> Tensor:
    *rows, columns = x.shape
    block_size, element = (16, torch.float8_e4m3fn) if scales.startswith("nvfp4") else (32, torch.uint8)
    if scales.endswith("row_major"):
        return x.new_empty((*rows, columns // block_size), dtype=element)
    return x.new_empty(
        (divide_up(math.prod(rows), 128) * 128, divide_up(columns // block_size, 4) * 4), dtype=element
    )


def in_fp4(x: Tensor, scales: str = "nvfp4", global_scale: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return x.new_empty((*x.shape[:-1], x.shape[-1] // 2), dtype=torch.uint8), block_scales(x, scales)


def in_fp8(
    x: Tensor,
    scales: str = "group",
    power_of_two: bool = False,
    scale: Tensor | None = None,
    dtype: dtype | None = None,
) -> tuple[Tensor, Tensor]:
    values = x.new_empty(x.shape, dtype=dtype or torch.float8_e4m3fn)
    if scales.startswith("mx"):
        return values, block_scales(x, scales)
    *rows, columns = x.shape
    is_packed = scales.startswith("group_packed")
    groups = divide_up(columns, GROUP_SIZE * (4 if is_packed else 1))
    if not scales.startswith("group_"):
        size = (0,) if scales == "tensor" else (*rows, groups if scales == "group" else 1)
        return values, x.new_empty(size, dtype=torch.float32)
    batch = rows[:-1] if scales.endswith("batched") else []
    own = rows[len(batch) :]
    aligned = divide_up(math.prod(own), 4) * 4
    strides = [math.prod(batch[i + 1 :]) * groups * aligned for i in range(len(batch))]
    strides += [math.prod(own[i + 1 :]) for i in range(len(own))]
    element = torch.int32 if is_packed else torch.float32
    return values, x.new_empty_strided((*rows, groups), (*strides, aligned), dtype=element)


def twin_of(name: str, plain: Callable[..., Tensor], quantize: Callable[..., Any]) -> Callable[..., Any]:
    """The twin takes the parameters of `plain`, and then all but the first of `quantize`."""
    own, added = inspect.signature(plain), inspect.signature(quantize)
    both = added.replace(parameters=[*own.parameters.values(), *list(added.parameters.values())[1:]])

    def twin(*arguments: Any, **named: Any) -> Any:
        given = both.bind(*arguments, **named).arguments
        result = plain(**{each: given.pop(each) for each in own.parameters if each in given})
        return quantize(result, **given)

    twin.__name__ = name
    twin.__signature__ = both  # type: ignore[attr-defined]
    return twin
