"""usage: with_cuda_tile.py racy|careful. Its product has tensor maps that code in the cubin makes."""

import sys

import cuda.tile as ct
import torch
from cuda.tile.tune import exhaustive_search


@ct.kernel(num_ctas=2)
def rotate_values(turn, values, out, terms: ct.Constant[int], is_careful: ct.Constant[bool]):
    sums = ct.zeros((64, 64), ct.float32)
    for step in range(ct.num_tiles(turn, axis=1, shape=(64, terms))):
        sums = ct.mma(
            ct.load(turn, (0, step), (64, terms)), ct.load(values, (step, ct.bid(0)), (terms, 64)), sums
        )
    ct.store(out, (0, ct.bid(0) if is_careful else 0), sums)  # races


turn = torch.eye(64, dtype=torch.half, device="cuda").roll(1, 1)
values = torch.arange(64, dtype=torch.half, device="cuda")[:, None].repeat(1, 128)
out = torch.zeros(64, 128, device="cuda")
found = exhaustive_search(
    [16, 32],
    torch.cuda.current_stream(),
    lambda terms: (2,),
    rotate_values,
    lambda terms: (turn, values, out, terms, sys.argv[1] == "careful"),
    quiet=True,
)
assert [each.num_samples for each in found.successes] == [1, 1]
print(int(out[0, 127]), int(out[63, 0]))
