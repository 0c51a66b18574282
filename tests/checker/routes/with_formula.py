"""A ready operator, and then a formula in Python. With `racy`, two of its rows store to one slot."""

import sys

import torch
from warpwise.torch import row_kernel


@row_kernel(types={"slots": torch.int64})
def append(row, cache, slots, x):
    doubled = 2 * row.load(x)
    row.store_at(cache, slots[row.index()], doubled)  # races


if __name__ == "__main__":
    x, cache = torch.randn(2, 2, 1000, device="cuda")
    slots = torch.tensor([1, 1 if sys.argv[1] == "racy" else 0], device="cuda")
    append(cache, slots, torch.ops.warpwise.softmax(x))
    torch.testing.assert_close(cache, 2 * x.softmax(-1).flip(0))
