"""The all-reduce on PyTorch's symmetric memory, with a process for each rank. Each rank prints "right".

usage: torchrun --nproc-per-node N all_reduce_ranks.py      N is from 2 to 8, and each rank needs a device
"""

import os

import torch
import torch.distributed as distributed
import torch.distributed._symmetric_memory as symmetric_memory
from references import assert_quantized, assert_rounded, exact_norm, ops, warpwise
from torch import Tensor

ROWS, COLUMNS = 5, 264


def values_of(seed: int, *shape: int) -> Tensor:
    """They are the same in every process. As multiples of 1/16, their sums are exact in f32."""
    generator = torch.Generator().manual_seed(seed)
    return (torch.randint(-64, 65, shape, generator=generator) / 16).bfloat16()


class Rank:
    def __init__(self) -> None:
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()
        size = warpwise.torch.all_reduce_workspace_bytes(self.count, 2, COLUMNS, torch.bfloat16)
        self.workspace = symmetric_memory.empty(size, dtype=torch.uint8, device="cuda")
        self.handle = symmetric_memory.rendezvous(self.workspace, distributed.group.WORLD)
        self.workspace.zero_()
        # No rank may send before every workspace is zero.
        torch.cuda.synchronize()
        distributed.barrier()
        self.weight, self.expected_residual = values_of(0, COLUMNS), values_of(1, ROWS, COLUMNS)
        self.x, self.residual = self.expected_residual.cuda(), self.expected_residual.cuda()
        exchange = self.workspace, self.handle.buffer_ptrs, self.handle.rank
        self.arguments = self.x, self.residual, self.weight.cuda(), 1e-6, *exchange

    def prepare(self, step: int) -> Tensor:
        """Fills this rank's input, and returns the exact result of the next call."""
        inputs = [values_of(10 * step + rank, ROWS, COLUMNS) for rank in range(self.count)]
        self.x.copy_(inputs[self.rank])
        self.expected_residual = torch.stack([*inputs, self.expected_residual]).double().sum(0).bfloat16()
        return exact_norm(self.expected_residual, self.weight)

    def check_state(self, result: Tensor) -> None:
        assert self.workspace[:8].cpu().view(torch.int32).tolist() == [0, 0], "a rank failed"
        assert torch.equal(self.residual.cpu(), self.expected_residual), "the residual is wrong"
        own = result.cpu().view(torch.uint8)
        of_ranks = [torch.empty_like(own) for _ in range(self.count)]
        distributed.all_gather(of_ranks, own)
        assert all(torch.equal(each, own) for each in of_ranks), "the ranks' bits differ"


def main() -> None:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("gloo")
    own = Rank()

    exact = own.prepare(1)
    out = ops.all_reduce_add_rms_norm(*own.arguments)
    own.check_state(out)
    assert_rounded(out.cpu(), exact)

    exact = own.prepare(2)
    values, scales = ops.all_reduce_add_rms_norm_fp8(*own.arguments)
    own.check_state(values)
    assert_quantized((values.cpu(), scales.cpu()), exact)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = ops.all_reduce_add_rms_norm(*own.arguments)
    for step in range(3, 6):
        exact = own.prepare(step)
        graph.replay()
        own.check_state(out)
        assert_rounded(out.cpu(), exact)

    print(f"rank {own.rank} of {own.count}: right", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
