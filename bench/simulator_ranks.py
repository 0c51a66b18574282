"""Prints what it costs to check ten all-reduces of 1 MiB, summed over the ranks.

usage: warpwise-check --devices 8 -- torchrun --nproc-per-node 8 simulator_ranks.py operator|nccl
"""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as distributed
import torch.distributed._symmetric_memory as symmetric_memory

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
import warpwise.torch

ROWS, COLUMNS, CALLS = 128, 4096, 10


def own_megabytes() -> float:
    """A page that several processes use is shared out among them."""
    return int(re.findall(r"^Pss: +(\d+)", Path("/proc/self/smaps_rollup").read_text(), re.M)[0]) / 1000


def by_operator() -> Callable[[torch.Tensor, torch.Tensor], object]:
    size = warpwise.torch.all_reduce_workspace_bytes(
        distributed.get_world_size(), ROWS, COLUMNS, torch.bfloat16
    )
    workspace = symmetric_memory.empty(size, dtype=torch.uint8, device="cuda")
    handle = symmetric_memory.rendezvous(workspace.zero_(), distributed.group.WORLD)
    weight = torch.ones(COLUMNS, dtype=torch.bfloat16, device="cuda")
    return lambda x, total: torch.ops.warpwise.all_reduce_add_rms_norm(
        x, total, weight, 1e-6, workspace, handle.buffer_ptrs, handle.rank
    )


def by_nccl() -> Callable[[torch.Tensor, torch.Tensor], object]:
    def add_sum(x: torch.Tensor, total: torch.Tensor) -> None:
        distributed.all_reduce(summed := x.clone())
        total += summed

    return add_sum


def meet() -> None:
    torch.cuda.synchronize()
    distributed.all_reduce(torch.zeros(1))


def main() -> None:
    distributed.init_process_group("cpu:gloo,cuda:nccl")
    torch.cuda.set_device(distributed.get_rank())
    x, total = (torch.full((ROWS, COLUMNS), each, dtype=torch.bfloat16, device="cuda") for each in (1, 0))
    meet()
    megabytes = own_megabytes()
    add_sum = {"operator": by_operator, "nccl": by_nccl}[sys.argv[1]]()
    meet()
    # It builds and loads the operator.
    add_sum(x[:1], x[:1].clone())
    meet()
    start = time.process_time()
    for _ in range(CALLS):
        add_sum(x, total)
    meet()
    costs = torch.tensor([time.process_time() - start, own_megabytes() - megabytes])
    distributed.all_reduce(costs)
    if not (total.cpu() == CALLS * distributed.get_world_size()).all():
        raise SystemExit("the sum is wrong")
    if distributed.get_rank() == 0:
        print(f"{costs[0]:.1f} s of CPU, and {costs[1]:.0f} MB more")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
