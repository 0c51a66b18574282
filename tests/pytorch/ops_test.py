"""The operators against PyTorch in float64. It needs a GPU."""

import itertools
import subprocess
import sys
import unittest
from pathlib import Path

import torch
from references import (
    ROUNDING,
    assert_quantized,
    assert_rounded,
    assert_stands_for,
    exact_gated,
    exact_norm,
    exact_rotation,
    inputs,
    ops,
    random,
    warpwise,
)
from torch.nn import functional


def layer(x, residual, weight, pool, indices):
    y = ops.add_rms_norm(ops.rms_norm(x, weight, 1e-6), residual, weight, 1e-6)
    ops.scatter_rows(pool, indices, ops.softmax(y, 0.5))
    values, scales = ops.quantize_fp8(y)
    z = ops.layer_norm(y, weight, None, 1e-6)
    ops.rotary_embedding(
        z[:, :128], z[:, 128:192], indices, pool[:, :32], 64, "halves", weight[:64], weight[64:128]
    )
    quantized = [
        ops.add_rms_norm_fp8(z, residual, weight, 1e-6, scales="group_column_major"),
        ops.silu_mul_fp8(z, scales="row"),
        ops.gelu_mul_fp8(z, scales="tensor", scale=ops.find_tensor_scale(z)),
    ]
    return (
        ops.gelu_mul(ops.silu_mul(z)),
        *((values.view(torch.uint8), scales) for values, scales in quantized),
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

    def test_norms_with_one_plus(self):
        for x in inputs((5, 2880), (33, 99)):
            weight, residual = random(x.shape[-1], dtype=x.dtype), torch.randn_like(x)
            assert_rounded(ops.rms_norm(x, weight, 1e-6, True), exact_norm(x, weight.double() + 1))
            out = ops.add_rms_norm(x, residual, weight, 1e-6, one_plus=True)
            assert_rounded(out, exact_norm(residual, weight.double() + 1))

    def test_layer_norm(self):
        for x in inputs((0, 64), (3000, 65), (700, 7168), (30, 65536)):
            weight, bias = random(2, x.shape[-1], dtype=x.dtype)
            exact = functional.layer_norm(x.double(), weight.shape, weight.double(), None, 1e-6)
            assert_rounded(ops.layer_norm(x, weight, None, 1e-6), exact, 2e-6)
            assert_rounded(ops.layer_norm(x, weight, bias, 1e-6), exact + bias, 2e-6)

    def test_add_rms_norm_fp8(self):
        for x in inputs((3000, 64), (700, 7168), (33, 4099), (30, 65536)):
            weight, residual = random(x.shape[-1], dtype=x.dtype), torch.randn_like(x)
            total = x + residual
            assert_quantized(ops.add_rms_norm_fp8(x, residual, weight, 1e-6), exact_norm(total, weight))
            self.assertTrue(torch.equal(residual, total))

    def test_silu_mul(self):
        for x in inputs((0, 64), (2, 5, 14), (700, 7168), (33, 4098)):
            assert_rounded(ops.silu_mul(x), exact_gated(functional.silu, x))
            assert_quantized(ops.silu_mul_fp8(x), exact_gated(functional.silu, x))

    def test_gelu_mul(self):
        for x, form in itertools.product(inputs((700, 7168), (33, 4098)), ("none", "tanh")):
            assert_rounded(ops.gelu_mul(x, form), exact_gated(functional.gelu, x, approximate=form), 2e-6)

    def test_gelu_mul_fp8(self):
        for x, form in itertools.product(inputs((700, 7168), (33, 4098)), ("none", "tanh")):
            exact = exact_gated(functional.gelu, x, approximate=form)
            assert_quantized(ops.gelu_mul_fp8(x, form), exact, of_cancelling=2e-6)

    def test_kinds_of_scales(self):
        x = random(2, 5, 2880)
        assert_quantized(ops.quantize_fp8(x, "row"), x.double(), 2880)
        values, scales = ops.quantize_fp8(x, "group_column_major", power_of_two=True)
        self.assertEqual(scales.stride(), (5, 1, 12))
        self.assertTrue(torch.equal(scales, ops.quantize_fp8(x)[1].double().log2().ceil().exp2().float()))
        assert_stands_for(values, scales.repeat_interleave(128, -1)[..., :2880], x.double())
        scale = ops.find_tensor_scale(x)
        assert_rounded(scale[0], x.double().abs().max() / 448)
        assert_stands_for(ops.quantize_fp8(x, "tensor", scale=scale)[0], scale, x.double())
        self.assertEqual(ops.quantize_fp8(x, dtype=torch.float8_e5m2)[0].float().abs().max(), 57344)

    def expect_rotation(self, has_norm):
        layouts = [(128, 128), (256, 64), (10, 6)]
        for dtype, (size, turned), pairing in itertools.product(ROUNDING, layouts, ("halves", "adjacent")):
            heads, table = random(3, 70, 7, size, dtype=dtype), random(50, turned, dtype=torch.float32)
            positions, weights = torch.randint(50, (3, 70), device="cuda"), random(2, size, dtype=dtype)
            exact = heads.double()
            for part, weight in zip((slice(4), slice(4, 6)), weights, strict=True):
                before = exact_norm(heads[:, :, part], weight) if has_norm else exact[:, :, part]
                exact[:, :, part] = exact_rotation(before, table[positions], pairing)
            queries, keys = heads[:, :, :4], heads[:, :, 4:6].flatten(2)
            ops.rotary_embedding(
                queries, keys, positions, table, size, pairing, *(weights if has_norm else ())
            )
            assert_rounded(heads, exact, 8e-6)

    def test_rotary_embedding(self):
        self.expect_rotation(False)

    def test_rotary_embedding_after_a_norm(self):
        self.expect_rotation(True)

    def test_settings_for_each_row(self):
        x, seeds = random(2, 64, dtype=torch.float32), torch.arange(2, device="cuda")
        allowed = torch.tensor([[0, 4], [-1, -1]], dtype=torch.int32, device="cuda")
        tokens, logs = ops.sample_with_log_probability(
            x, seeds, seeds, temperatures=x.new_tensor([1, 0]), allowed=allowed
        )
        self.assertEqual(tokens.tolist(), [34, x[1].argmax()])
        assert_rounded(logs, x.new_tensor([0, x[1].log_softmax(0).max()]).double(), 1e-5)
        indices = ops.top_k(x, 2, lengths=tokens.new_tensor([1, 64]))[1]
        self.assertEqual(indices.tolist(), [[0, -1], x[1].topk(2).indices.tolist()])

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

    def test_sample_with_one_seed_for_all(self):
        x, seed = torch.zeros(64, 1000, device="cuda"), torch.tensor(7, device="cuda")
        self.assertGreater(len(ops.sample(x, seed, seed).unique()), 55)
        self.assertEqual(len(ops.sample(x, seed.repeat(64), seed).unique()), 1)

    def test_route_grouped(self):
        x, bias = random(50, 64, dtype=torch.float32), torch.zeros(64, device="cuda")
        bias[16:32] = 5
        weights, experts = ops.route_grouped(x, bias, 4, 4, 1, False, 2.0)
        best = x[:, 16:32].topk(4)
        self.assertTrue(torch.equal(experts.long(), best.indices + 16))
        assert_rounded(weights, 2 * best.values.double().sigmoid())

    def test_route_grouped_with_no_bias(self):
        x = random(128, 256, dtype=torch.float32)
        groups = x.view(128, 8, 32)
        is_dropped = groups.amax(-1) < groups.amax(-1).topk(4).values[:, -1:]
        expected = groups.masked_fill(is_dropped[..., None], -torch.inf).flatten(1).topk(8).values
        assert_rounded(ops.route_grouped(x, None, 8, 8, 4)[0], expected.double().sigmoid())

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

    def test_compile_for_any_row_count(self):
        compiled = torch.compile(
            lambda x: ops.silu_mul_fp8(x, "group_column_major")[1] * 2, dynamic=True, fullgraph=True
        )
        for x in (random(5, 512), random(9, 1024)):
            self.assertTrue(torch.equal(compiled(x), ops.silu_mul_fp8(x)[1] * 2))

    def test_first_use_in_a_cuda_graph(self):
        program = """import torch, warpwise.torch
x = torch.randn(3, 8, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    first_use = torch.ops.warpwise.softmax(x=x, temperature=1.0)
graph.replay()
torch.testing.assert_close(first_use, x.softmax(1))
"""
        subprocess.run([sys.executable, "-c", program], cwd=Path(warpwise.__file__).parents[1], check=True)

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


if __name__ == "__main__":
    unittest.main()
