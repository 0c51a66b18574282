"""Follows unwritten values through an operator that is computed on the CPU.

An operator that reads any is computed a second time, with other garbage in their place. The results
that differ then count as unwritten too, so it is a finding if a kernel uses them.
"""

from __future__ import annotations

import torch

from .tensors import with_flags_of

# In every float type, these bytes are a positive number whose square is finite.
# Unwritten memory is negative or NaN.
OTHER_FLOAT_BYTE = 0x57
# An integer below this may be an index, as from argmax, which is safe to use whatever the garbage was.
LEAST_WILD_INTEGER = 1 << 20


def is_float(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def with_other_garbage(twin: torch.Tensor, marks: torch.Tensor | None) -> torch.Tensor:
    """A copy of the twin, in which the marked bytes have changed."""
    contents = torch.empty(0, dtype=torch.uint8, device="cpu").set_(twin.untyped_storage()).clone()
    if marks is not None:
        contents.masked_fill_(marks, OTHER_FLOAT_BYTE if is_float(twin) else 0)
    return with_flags_of(
        twin, twin.new_empty(0).set_(contents.untyped_storage(), 0, twin.shape, twin.stride())
    )


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """Has one more dimension, for the bytes of an element."""
    return tensor.detach().unsqueeze(-1).view(torch.uint8)


def garbage_in(result: torch.Tensor, trial: torch.Tensor | None) -> torch.Tensor | None:
    """Which elements of the result depend on garbage, given what the operator made of other garbage."""
    if trial is None or trial.shape != result.shape or result.dtype == torch.bool:
        return None
    wide = torch.complex128 if result.is_complex() else torch.float64
    try:
        ours, others = result.detach().to(wide), trial.detach().to(wide)
    except NotImplementedError:
        # A packed type, such as fp4. Operators only move its elements, so equal values have equal bytes.
        return (bytes_of(result) != bytes_of(trial)).any(-1)
    if is_float(result):
        # Some operators add in another order each time.
        return ~torch.isclose(ours, others, rtol=1e-2, atol=1e-2, equal_nan=True)
    return (ours != others) & (ours.abs() >= (LEAST_WILD_INTEGER if result.element_size() >= 4 else 0))
