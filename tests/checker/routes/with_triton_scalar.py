"""Every thread loads the scalar, and one stores it."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def limit(value, careful: tl.constexpr):
    is_large = tl.load(value) > 7  # races
    if careful:
        tl.debug_barrier()
    if is_large:
        tl.store(value, 7)  # races


value = torch.full((1,), 9, device="cuda")
limit[(1,)](value, sys.argv[1] == "careful")
print(value.item())
