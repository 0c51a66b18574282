"""Workers of torch.multiprocessing write rows of their parent's tensor.

usage: with_shared_tensor.py N careful|racy
"""

import sys

import torch
import torch.multiprocessing as multiprocessing
import triton
import triton.language as tl


@triton.jit
def add_to(values, amount):
    tl.store(values + tl.arange(0, 128), tl.load(values + tl.arange(0, 128)) + amount)  # races


def work(rank, rows, done, may_end, is_careful):
    add_to[(1,)](rows[rank], rank)
    if is_careful:
        torch.cuda.synchronize()
    done.put(rank)
    may_end.wait()


if __name__ == "__main__":
    count, context = int(sys.argv[1]) - 1, multiprocessing.get_context("spawn")
    rows, done, may_end = torch.zeros(count, 128, device="cuda"), context.Queue(), context.Event()
    # Sending a tensor records an event, for which its receiver's stream waits.
    for row in rows:
        add_to[(1,)](row, 10)
    workers = multiprocessing.spawn(work, (rows, done, may_end, sys.argv[2] == "careful"), count, join=False)
    for _ in range(count):
        add_to[(1,)](rows[done.get()], 100)
    torch.cuda.synchronize()
    may_end.set()
    while not workers.join():
        pass
    print(rows[:, 0].int().tolist())
