"""All lanes of a warp hold its part of the sum, and Triton has them all store it."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_up(total, values):
    tl.store(total, tl.sum(tl.load(values + tl.arange(0, 256))))


total = torch.empty(1, device="cuda")
add_up[(1,)](total, torch.ones(256, device="cuda"))
print(total.item())
