"""The all-reduce against float64, with streams of one device as its ranks.

It runs on a GPU or under warpwise-check. all_reduce_ranks.py has a process and a device for each rank.
"""

import os
import unittest
from collections.abc import Callable
from typing import Any

import torch
from references import assert_quantized, assert_rounded, assert_stands_for, exact_norm, ops, random, warpwise
from torch import Tensor

# A GPU has 8 queues by default. Two ranks whose streams shared a queue could be held behind each other.
os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"
workspace_bytes = warpwise.torch.all_reduce_workspace_bytes


class Ranks:
    """The workspaces and the streams of some ranks."""

    def __init__(self, count: int, size: int) -> None:
        self.count = count
        self.workspaces = [torch.zeros(size, dtype=torch.uint8, device="cuda") for _ in range(count)]
        self.peers = [each.data_ptr() for each in self.workspaces]
        self.streams = [torch.cuda.Stream() for _ in range(count)]
        # Each stream gets its memory now, since cudaMalloc may wait for a rank that has already started.
        self.run(lambda rank: torch.empty(1, device="cuda"))

    def of(self, rank: int) -> dict[str, Any]:
        return {"workspace": self.workspaces[rank], "peers": self.peers, "rank": rank, "most_blocks": 2}

    def run(self, action: Callable[[int], Any], present: int | None = None) -> list[Any]:
        torch.cuda.synchronize()
        results = []
        for rank, stream in enumerate(self.streams[:present]):
            with torch.cuda.stream(stream):
                results.append(action(rank))
        torch.cuda.synchronize()
        return results

    def faults(self, rank: int) -> list[int]:
        return self.workspaces[rank][:8].view(torch.int32).tolist()


class Call:
    """The arguments of one call on every rank."""

    def __init__(self, ranks: Ranks, *shape: int) -> None:
        self.ranks = ranks
        self.inputs = [random(*shape) for _ in range(ranks.count)]
        self.weight, self.before = random(shape[-1]), random(*shape)
        self.residuals = [self.before.clone() for _ in range(ranks.count)]

    def start(self, rank: int, operator: Any = ops.all_reduce_add_rms_norm, **named: Any) -> Any:
        arguments = {"weight": self.weight, "epsilon": 1e-6, **self.ranks.of(rank), **named}
        return operator(self.inputs[rank], self.residuals[rank], **arguments)

    def run(self, operator: Any = ops.all_reduce_add_rms_norm, **named: Any) -> list[Any]:
        return self.ranks.run(lambda rank: self.start(rank, operator, **named))

    def added(self) -> Tensor:
        """Checks that one more call has been added to every rank's residual, and returns that residual."""
        terms = torch.stack([*self.inputs, self.before]).double()
        of_additions = self.ranks.count * 2**-24 * terms.abs().sum(0).max().item()
        self.before = same_on_all(self.residuals).clone()
        assert_rounded(self.before, terms.sum(0), of_additions)
        return self.before


def same_on_all(of_ranks: list[Tensor]) -> Tensor:
    first, *others = (each.flatten().view(torch.uint8) for each in of_ranks)
    assert all(torch.equal(each, first) for each in others)
    return of_ranks[0]


class AllReduce(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(0)

    def test_shapes_follow_each_other_on_one_workspace(self) -> None:
        for count in (2, 8):
            ranks = Ranks(count, workspace_bytes(count, 2, 264, torch.bfloat16))
            for shape in ((5, 264), (2, 3, 33), (64,)):
                call = Call(ranks, *shape)
                assert_rounded(same_on_all(call.run()), exact_norm(call.added(), call.weight))
            self.assertEqual([ranks.faults(rank) for rank in range(count)], [[0, 0]] * count)

    def test_kinds_of_weights_and_in_place(self) -> None:
        call = Call(Ranks(2, workspace_bytes(2, 3, 40, torch.bfloat16)), 3, 40)
        assert_rounded(call.run(weight=None)[1], exact_norm(call.added(), torch.ones_like(call.weight)))
        assert_rounded(call.run(one_plus=True)[1], exact_norm(call.added(), call.weight.double() + 1))
        expected = call.run()[1]
        for residual in call.residuals:
            residual.copy_(call.before)
        call.ranks.run(lambda rank: call.start(rank, ops.all_reduce_add_rms_norm.out, out=call.inputs[rank]))
        self.assertTrue(torch.equal(same_on_all(call.inputs), expected))

    def test_fp8(self) -> None:
        call = Call(Ranks(3, workspace_bytes(3, 2, 200, torch.bfloat16)), 2, 3, 200)
        runs = {"group": 128, "group_column_major": 128, "group_column_major_batched": 128, "row": 200}
        for scales, run in runs.items():
            values, of_ranks = zip(*call.run(ops.all_reduce_add_rms_norm_fp8, scales=scales), strict=True)
            results = same_on_all(list(values)), same_on_all(list(of_ranks))
            assert_quantized(results, exact_norm(call.added(), call.weight), run)
        scale = torch.tensor([0.05], device="cuda")
        values, _ = call.run(ops.all_reduce_add_rms_norm_fp8, scales="tensor", scale=scale)[2]
        assert_stands_for(values, scale, exact_norm(call.added(), call.weight))

    def test_a_replayed_graph(self) -> None:
        ranks = Ranks(2, workspace_bytes(2, 2, 72, torch.bfloat16))
        Call(ranks, 1, 8).run()
        call, graphs, results = Call(ranks, 3, 72), [], []
        for rank in range(ranks.count):
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[rank]):
                results.append(call.start(rank))
        for _ in range(3):
            for each in call.inputs:
                each.copy_(random(3, 72))
            ranks.run(lambda rank: graphs[rank].replay())
            assert_rounded(same_on_all(results), exact_norm(call.added(), call.weight))

    def test_torch_compile_keeps_the_workspace_in_place(self) -> None:
        call = Call(Ranks(2, workspace_bytes(2, 2, 16, torch.bfloat16)), 2, 16)

        def layer(x: Tensor, residual: Tensor, **named: Any) -> Any:
            return ops.all_reduce_add_rms_norm(x, residual, **named)

        compiled = torch.compile(layer, fullgraph=True)
        # Rank 1 runs eagerly, so that nothing is compiled while a rank waits.
        for _ in range(2):
            results = call.ranks.run(lambda rank: call.start(rank, layer if rank else compiled))
            assert_rounded(same_on_all(results), exact_norm(call.added(), call.weight))

    def test_a_missing_rank_is_named(self) -> None:
        ranks = Ranks(3, workspace_bytes(3, 1, 8, torch.bfloat16))
        call = Call(ranks, 2, 8)
        for rank, out in enumerate(ranks.run(lambda rank: call.start(rank, timeout=0.3), present=2)):
            self.assertTrue(out.isnan().all())
            self.assertEqual(ranks.faults(rank), [0b100, 0])

    def test_the_size_of_a_workspace_is_the_launchers(self) -> None:
        for count, columns in ((2, 1), (5, 100)):
            size = workspace_bytes(count, 1, columns, torch.bfloat16)
            call = Call(Ranks(count, size), 1, columns)
            assert_rounded(call.run()[0], exact_norm(call.added(), call.weight))
            self.assertRaisesRegex(RuntimeError, "too small", Call(Ranks(count, size - 1), 1, columns).run)
        self.assertEqual(workspace_bytes(2, 1000, 8, torch.float32), workspace_bytes(2, 128, 16, torch.half))
        self.assertRaisesRegex(ValueError, "2 to 8 ranks", workspace_bytes, 9, 1, 8, torch.float32)
        self.assertRaisesRegex(ValueError, "columns", workspace_bytes, 2, 1, -1, torch.float32)
        self.assertRaisesRegex(TypeError, "dtype must be", workspace_bytes, 2, 1, 8, torch.int8)


if __name__ == "__main__":
    unittest.main()
