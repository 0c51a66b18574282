"""Compares a kernel's outputs with a reference that is computed in f32."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

# Three roundings to bf16, which is what eager PyTorch makes in some of the jobs.
BF16_ERROR = 3 * 2**-8
F32_ERROR = 1e-4
FP8_ERROR = 2**-4
FP8_LARGEST, FP8_SMALLEST = 448, 2**-9
FP8_GROUP = 128


def agree(actual: Tensor, expected: Tensor, relative: float | None = None, absolute: float = 1e-12) -> bool:
    """The relative error that is allowed follows from the type of `actual`, unless it is given."""
    if relative is None:
        relative = F32_ERROR if actual.dtype == torch.float32 else BF16_ERROR
    # In parts, since the temporaries of the largest cases would not fit in memory.
    parts = zip(actual.flatten().split(1 << 26), expected.flatten().split(1 << 26), strict=True)
    return actual.shape == expected.shape and all(
        torch.allclose(a.float(), e.float(), rtol=relative, atol=absolute) for a, e in parts
    )


def are_distinct_columns(indices: Tensor, columns: int) -> bool:
    """Whether each row of `indices` names columns that exist, and none of them twice."""
    return bool(((indices >= 0) & (indices < columns)).all() and (indices.sort().values.diff() > 0).all())


def matches(reference: Callable[..., Tensor], absolute: float = 1e-12) -> Callable[..., bool]:
    """A check of a kernel with one output. It takes the outputs, and then the inputs."""

    def check(outputs: list[Tensor], *inputs: Tensor) -> bool:
        return agree(outputs[0], reference(*(each.float() for each in inputs)), absolute=absolute)

    return check


def matches_in_fp8(reference: Callable[..., Tensor]) -> Callable[..., bool]:
    """As `matches`, for fp8 values and a scale for each group. Values that come alone have a scale of 1."""

    def check(outputs: list[Tensor], *inputs: Tensor) -> bool:
        expected = reference(*(each.float() for each in inputs))
        if len(outputs) > 1:
            columns = expected.shape[-1]
            groups = functional.pad(expected, (0, -columns % FP8_GROUP)).unflatten(-1, (-1, FP8_GROUP))
            if not agree(outputs[1], groups.abs().amax(-1) / FP8_LARGEST, BF16_ERROR):
                return False
            expected = (groups / outputs[1][..., None]).flatten(-2)[..., :columns]
        return agree(outputs[0], expected, FP8_ERROR + BF16_ERROR, FP8_SMALLEST / 2)

    return check
