"""The operators of examples/pytorch against PyTorch in float64. It needs a GPU."""

import itertools
import sys
import unittest
from pathlib import Path

import torch
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples/pytorch"))
import warpwise_ops  # noqa: F401

ops = torch.ops.warpwise
ROUNDING = {torch.float32: 0, torch.float16: 2**-11, torch.bfloat16: 2**-8}


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype)


def inputs(*shapes):
    """Each shape in each type: contiguous, and as an unaligned slice."""
    for shape, dtype in itertools.product(shapes, ROUNDING):
        yield random(*shape, dtype=dtype)
        yield random(*shape[:-1], shape[-1] + 3, dtype=dtype)[..., 1:-2]


def assert_rounded(actual, exact):
    smallest = 2**-25 if actual.dtype == torch.float16 else 1e-37
    torch.testing.assert_close(actual.double(), exact, rtol=ROUNDING[actual.dtype] + 4e-6, atol=smallest)


def exact_norm(x, weight):
    return functional.rms_norm(x.double(), weight.shape, weight.double(), 1e-6)


def layer(x, residual, weight, pool, indices):
    y = ops.add_rms_norm(ops.rms_norm(x, weight, 1e-6), residual, weight, 1e-6)
    ops.scatter_rows(pool, indices, ops.softmax(y, 0.5))
    values, scales = ops.quantize_fp8(y)
    return (
        ops.transpose(ops.gather_rows(pool, indices)),
        values.view(torch.uint8),
        scales,
        *ops.topk_softmax(y, 8, True),
        *ops.route_grouped(y, weight.float(), 8, 8, 4, True, 2.5),
        *ops.top_k(y, 20, True),
        ops.sample(y, indices, indices, 0.8, 20, 0.9, 0.0),
    )


def layer_arguments(seed):
    torch.manual_seed(seed)
    return random(9, 256), random(9, 256), random(256), random(20, 256), torch.randperm(20, device="cuda")[:9]


class Values(unittest.TestCase):
    def test_norms(self):
        for x in inputs((0, 64), (64,), (3000, 64), (2, 5, 2880), (700, 7168), (33, 4099), (300, 65536)):
            weight, residual = random(x.shape[-1], dtype=x.dtype), torch.randn_like(x)
            assert_rounded(ops.rms_norm(x, weight, 1e-6), exact_norm(x, weight))
            total = x + residual
            assert_rounded(ops.add_rms_norm(x, residual, weight, 1e-6), exact_norm(total, weight))
            self.assertTrue(torch.equal(residual, total))

    def test_softmax(self):
        for x in inputs((5, 1), (3000, 100), (600, 4096), (7, 50257), (300, 128256), (3, 2_000_000)):
            assert_rounded(ops.softmax(x, 0.5), torch.softmax(x.double() / 0.5, -1))

    def test_top_k(self):
        for x, k in itertools.product(inputs((0, 2048), (2048,), (2, 3, 50257), (200, 32000)), (1, 50, 2048)):
            expected = x.sort(descending=True, stable=True)
            values, indices = ops.top_k(x, k, True)
            self.assertTrue(torch.equal(values, expected.values[..., :k]))
            self.assertTrue(torch.equal(indices.long(), expected.indices[..., :k]))

    def test_sample(self):
        for x in inputs((0, 64), (64,), (2, 3, 50257), (200, 32000)):
            seeds = torch.randint(2**62, x.shape[:-1], device="cuda")
            self.assertTrue(torch.equal(ops.sample(x, seeds, seeds, 0.0, 0, 1.0, 0.0).long(), x.argmax(-1)))
            drawn = x.gather(-1, ops.sample(x, seeds, seeds, 1.0, 5, 1.0, 0.0).long()[..., None])
            self.assertTrue((drawn >= x.topk(5).values[..., -1:]).all())

    def test_route_grouped(self):
        x, bias = random(50, 64, dtype=torch.float32), torch.zeros(64, device="cuda")
        bias[16:32] = 5
        weights, experts = ops.route_grouped(x, bias, 4, 4, 1, False, 2.0)
        best = x[:, 16:32].topk(4)
        self.assertTrue(torch.equal(experts.long(), best.indices + 16))
        assert_rounded(weights, 2 * best.values.double().sigmoid())

    def test_topk_softmax(self):
        for x, renormalize in itertools.product(inputs((5000, 8), (5000, 160), (5000, 1024)), (False, True)):
            weights, experts = ops.topk_softmax(x, 8, renormalize)
            order = torch.sort(x.double() + 0, stable=True, descending=True).indices[:, :8]
            self.assertTrue(torch.equal(experts.long(), order))
            exact = torch.softmax(x.double(), -1).gather(1, order)
            assert_rounded(weights, exact / exact.sum(1, keepdim=True) if renormalize else exact)

    def test_quantize_fp8(self):
        for x in inputs((700, 7168), (33, 2880), (5, 1)):
            values, scales = ops.quantize_fp8(x)
            groups = functional.pad(x.double(), (0, -x.shape[1] % 128)).unflatten(1, (-1, 128))
            assert_rounded(scales, groups.abs().amax(2) / 448)
            exact = x.double() / scales.double().repeat_interleave(128, 1)[:, : x.shape[1]]
            torch.testing.assert_close(values.double(), exact, rtol=2**-4, atol=2**-10 + 1e-8)

    def test_transpose(self):
        for x in (
            *inputs((1024, 2880), (333, 777), (1, 9)),
            random(528, 512).view(torch.uint8),
            random(8, 9).t(),
        ):
            self.assertTrue(torch.equal(ops.transpose(x), x.t()))

    def test_gather_and_scatter(self):
        for dtype in (torch.int32, torch.int64):
            pool, rows = random(10, 576), random(4, 576)
            indices = torch.tensor([3, -1, 0, 10], dtype=dtype, device="cuda")
            expected = pool.clone()
            expected[[3, 0]] = rows[[0, 2]]
            ops.scatter_rows(pool, indices, rows)
            self.assertTrue(torch.equal(pool, expected))
            rows[[1, 3]] = 0
            self.assertTrue(torch.equal(ops.gather_rows(pool, indices), rows))

    def test_past_two_to_the_31_elements(self):
        x, weight = random(2**19 + 16, 4096), random(4096)
        tail = x[-32:]
        assert_rounded(ops.rms_norm(x, weight, 1e-6)[-32:], exact_norm(tail, weight))
        assert_rounded(ops.softmax(x, 1.0)[-32:], torch.softmax(tail.double(), -1))
        self.assertTrue(torch.equal(ops.transpose(x)[:, -32:], tail.t()))
        self.assertTrue(torch.equal(ops.quantize_fp8(x)[0][-32:].float(), ops.quantize_fp8(tail)[0].float()))
        experts = ops.topk_softmax(x.view(-1, 1024), 8, False)[1]
        self.assertTrue(torch.equal(experts[-128:], ops.topk_softmax(tail.view(-1, 1024), 8, False)[1]))


class Integration(unittest.TestCase):
    def assert_like_eager(self, outputs, arguments, seed):
        others = layer_arguments(seed)
        torch.testing.assert_close((outputs, arguments), (layer(*others), others), rtol=0, atol=0)

    def test_compile(self):
        arguments = layer_arguments(1)
        self.assert_like_eager(torch.compile(layer, fullgraph=True)(*arguments), arguments, 1)

    def test_cuda_graph(self):
        arguments = layer_arguments(1)
        layer(*arguments)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = layer(*arguments)
        for seed in (2, 3):
            for old, new in zip(arguments, layer_arguments(seed), strict=True):
                old.copy_(new)
            graph.replay()
            self.assert_like_eager(outputs, arguments, seed)

    def test_wrong_arguments(self):
        x, weight, indices = random(4, 8), random(8), torch.zeros(4, dtype=torch.int64, device="cuda")
        for error, message, call in [
            (ValueError, "one CUDA device", lambda: ops.softmax(x.cpu(), 1.0)),
            (ValueError, "one CUDA device", lambda: ops.rms_norm(x, weight.cpu(), 1e-6)),
            (TypeError, "all float32", lambda: ops.rms_norm(x, weight.float(), 1e-6)),
            (TypeError, "all float32", lambda: ops.quantize_fp8(x.double())),
            (ValueError, "weight's shape", lambda: ops.rms_norm(x, weight[:7], 1e-6)),
            (ValueError, "residual's shape", lambda: ops.add_rms_norm(x, x[:3], weight, 1e-6)),
            (ValueError, "in place", lambda: ops.add_rms_norm(x, random(8, 4).t(), weight, 1e-6)),
            (RuntimeError, "temperature", lambda: ops.softmax(x, 0.0)),
            (ValueError, "k is 17", lambda: ops.topk_softmax(x, 17, False)),
            (RuntimeError, "number of experts", lambda: ops.topk_softmax(x, 9, False)),
            (TypeError, "1, 2 or 4 bytes", lambda: ops.transpose(x.double())),
            (ValueError, "takes a matrix", lambda: ops.transpose(weight)),
            (TypeError, "int32 or int64", lambda: ops.gather_rows(x, indices.short())),
            (ValueError, "rows' shape", lambda: ops.scatter_rows(x, indices[:3], x)),
        ]:
            with self.subTest(message), self.assertRaisesRegex(error, message):
                call()


if __name__ == "__main__":
    unittest.main()
