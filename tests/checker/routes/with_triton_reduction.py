"""Several warps hold copies of each sum, and Triton has them all store it."""

import torch
import triton
import triton.language as tl


@triton.jit
def sum_rows(sums, values):
    rows = tl.arange(0, 4)
    tl.store(sums + rows, tl.sum(tl.load(values + rows[:, None] * 4 + tl.arange(0, 4)), 1))


sums = torch.empty(4, device="cuda")
sum_rows[(1,)](sums, torch.arange(16.0, device="cuda"))
print(sums.tolist())
