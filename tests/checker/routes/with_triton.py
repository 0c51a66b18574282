import sys

import torch
import triton
import triton.language as tl


@triton.jit
def rotate_values(target, source):
    me = tl.program_id(0) * 32 + tl.arange(0, 32)
    taken = tl.load(source + (me + 1) % 64)
    tl.store(target + me, taken)  # races


source = torch.arange(64, dtype=torch.int32, device="cuda")
target = torch.empty_like(source) if sys.argv[1] == "careful" else source
rotate_values[(2,)](target, source)
print(target[0].item(), target[63].item())
