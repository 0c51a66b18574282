"""The forms in which inference engines keep their tensors, against float64. It needs a GPU."""

import itertools
import unittest
from unittest import mock

import torch
from arguments_test import right_arguments, with_computed_scales
from references import assert_quantized, assert_rounded, exact_norm, exact_rotation, ops, random
from torch.nn import functional


def as_bytes(results):
    return [
        each.contiguous().flatten().view(torch.uint8)
        for each in (results if isinstance(results, tuple) else [results])
    ]


def filled_arguments(name):
    def filled(value):
        if not isinstance(value, torch.Tensor):
            return value
        if value.is_floating_point():
            return torch.rand_like(value, dtype=torch.float32).to(value.dtype)
        return torch.arange(1, value.numel() + 1, device="cuda", dtype=value.dtype).view(
            value.shape
        ) % 5 - int(name.endswith("rows"))

    torch.manual_seed(1)
    return {key: filled(value) for key, value in with_computed_scales(right_arguments()[name]).items()}


def names_of_results(name):
    into = getattr(getattr(ops, name), "out", None)
    return [each.name for each in into._schema.arguments if each.kwarg_only] if into else []


def results_like(name, results):
    return dict(
        zip(
            names_of_results(name),
            map(torch.zeros_like, results if isinstance(results, tuple) else [results]),
            strict=True,
        )
    )


def without_allocating(call):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    assert torch.cuda.max_memory_allocated() == before


def allclose_of_any_type(a, b, allclose=torch.allclose, **named):
    """opcheck sees with `torch.allclose` whether an argument has changed, and that has no kernel for fp8."""
    return allclose(a.double(), b.double(), **named) if a.element_size() == 1 else allclose(a, b, **named)


class EveryOperator(unittest.TestCase):
    def test_writes_into_the_callers_tensors(self):
        for name in filter(names_of_results, right_arguments()):
            with self.subTest(name):
                expected = getattr(ops, name)(**filled_arguments(name))
                results = results_like(name, expected)
                getattr(ops, name)(**filled_arguments(name), **results)
                torch.testing.assert_close(
                    as_bytes(tuple(results.values())), as_bytes(expected), rtol=0, atol=0
                )

    @mock.patch("torch.allclose", allclose_of_any_type)
    def test_passes_opcheck(self):
        for name in right_arguments():
            with self.subTest(name):
                torch.library.opcheck(getattr(ops, name).default, (), filled_arguments(name))

    @mock.patch("torch.allclose", allclose_of_any_type)
    def test_passes_opcheck_with_the_callers_tensors(self):
        for name in filter(names_of_results, right_arguments()):
            with self.subTest(name):
                results = results_like(name, getattr(ops, name)(**filled_arguments(name)))
                torch.library.opcheck(getattr(ops, name).out, (), filled_arguments(name) | results)

    def test_passes_opcheck_with_each_kind_of_scales(self):
        for scales in ("group_column_major", "group_column_major_batched", "row"):
            for shape in ((300,), (5, 300), (2, 3, 5, 300)):
                torch.library.opcheck(ops.quantize_fp8.default, (random(*shape), scales))
        x = random(5, 300)
        torch.library.opcheck(ops.quantize_fp8.default, (x, "tensor", False, ops.find_tensor_scale(x)))


class Norms(unittest.TestCase):
    def test_in_place_and_under_torch_compile(self):
        def norms(x, residual, weight):
            ops.rms_norm.out(x, weight, 1e-6, out=x)
            ops.add_rms_norm.out(x, residual, weight, 1e-6, out=x)
            ops.layer_norm.out(x, weight, None, 1e-6, out=x)

        x, residual, weight = random(9, 2880), random(9, 2880), random(2880)
        total = residual.clone()
        expected = ops.layer_norm(
            ops.add_rms_norm(ops.rms_norm(x, weight, 1e-6), total, weight, 1e-6), weight, None, 1e-6
        )
        for call in (norms, torch.compile(norms, fullgraph=True)):
            both = x.clone(), residual.clone()
            call(*both, weight)
            torch.testing.assert_close(both, (expected, total), rtol=0, atol=0)

    def test_each_head_of_a_slice_with_no_copy(self):
        for size in (128, 100):
            qkv, weight = random(70, 12, size), random(size)
            expected = qkv.double()
            expected[:, :8] = exact_norm(qkv[:, :8], weight)
            expected[:, 8:10] = functional.layer_norm(expected[:, 8:10], (size,), weight.double(), None, 1e-6)
            q, k = qkv[:, :8], qkv[:, 8:10]
            assert_rounded(ops.rms_norm(q, weight, 1e-6), expected[:, :8])
            without_allocating(lambda q=q, weight=weight: ops.rms_norm.out(q, weight, 1e-6, out=q))
            without_allocating(lambda k=k, weight=weight: ops.layer_norm.out(k, weight, None, 1e-6, out=k))
            assert_rounded(qkv, expected, 2e-6)

    def test_weights_of_f32_or_none(self):
        for shape in ((9, 7168), (33, 99), (3, 40000)):
            x, (weight, bias) = random(*shape), random(2, shape[-1], dtype=torch.float32)
            for given, one_plus, exact in (
                (weight, False, weight),
                (weight, True, weight.double() + 1),
                (None, False, weight * 0 + 1),
            ):
                assert_rounded(ops.rms_norm(x, given, 1e-6, one_plus), exact_norm(x, exact))
                assert_quantized(ops.rms_norm_fp8(x, given, 1e-6, one_plus), exact_norm(x, exact))
            plain = functional.layer_norm(x.double(), shape[-1:], None, None, 1e-6)
            assert_rounded(ops.layer_norm(x, weight, bias, 1e-6), plain * weight + bias, 2e-6)
            assert_rounded(ops.layer_norm(x, None, None, 1e-6), plain, 2e-6)

    def test_a_residual_of_f32(self):
        for shape in ((9, 7168), (33, 99)):
            x, weight, residual = random(*shape), random(shape[-1]), random(*shape, dtype=torch.float32)
            total = residual + x
            assert_rounded(ops.add_rms_norm(x, residual, weight, 1e-6), exact_norm(total, weight))
            assert_quantized(
                ops.add_rms_norm_fp8(x, residual, weight.float(), 1e-6), exact_norm(total + x, weight)
            )
            self.assertTrue(torch.equal(residual, total + x))


class Others(unittest.TestCase):
    def test_rotary_embedding_of_a_part_of_each_head(self):
        q, latent, table = random(70, 16, 192), random(70, 576), random(50, 64, dtype=torch.float32)
        positions, k = torch.randint(50, (70,), device="cuda", dtype=torch.int32), latent[:, None, 512:]
        expected = q.double(), latent.double()
        for part in (expected[0][..., 128:], expected[1][:, None, 512:]):
            part.copy_(exact_rotation(part, table[positions], "adjacent"))
        without_allocating(lambda: ops.rotary_embedding(q[..., 128:], k, positions, table, 64, "adjacent"))
        assert_rounded(q, expected[0], 8e-6)
        assert_rounded(latent, expected[1], 8e-6)

    def test_rotary_embedding_after_a_norm_with_weights_of_f32(self):
        q, table, weight = (
            random(9, 4, 128),
            random(50, 128, dtype=torch.float32),
            random(128, dtype=torch.float32),
        )
        positions = torch.arange(9, device="cuda")
        for pairing in ("halves", "adjacent"):
            expected = exact_rotation(exact_norm(q, weight), table[positions], pairing)
            ops.rotary_embedding(q, None, positions, table, 128, pairing, query_weight=weight)
            assert_rounded(q, expected, 8e-6)

    def test_column_major_scales_for_each_expert(self):
        x = random(3, 5, 1000)
        values, scales = ops.quantize_fp8(x, "group_column_major_batched")
        self.assertEqual(scales.stride(), (8 * 8, 1, 8))
        assert_quantized((values, scales), x.double())

    def test_a_bias_of_bf16(self):
        logits, bias = random(50, 256, dtype=torch.float32), random(256)
        torch.testing.assert_close(
            ops.route_grouped(logits, bias, 8, 8, 4),
            ops.route_grouped(logits, bias.float(), 8, 8, 4),
            rtol=0,
            atol=0,
        )

    def test_indices_of_int64(self):
        logits, seeds = random(5, 256), torch.arange(5, device="cuda")
        counts = torch.tensor([1, 3, -(2**32) + 2, 2**32 + 2, 7], device="cuda")
        for call in (
            lambda counts, **named: ops.top_k(logits, 4, lengths=counts, **named)[1],
            lambda counts, **named: ops.sample(logits, seeds, seeds, top_ks=counts, **named),
            lambda _, **named: ops.topk_softmax(logits, 4, **named)[1],
            lambda _, **named: ops.route_grouped(logits, None, 4, 8, 4, **named)[1],
        ):
            narrow = call(counts.clamp(-1, 1000).int())
            torch.testing.assert_close(call(counts, index_dtype=torch.int64), narrow.long())

    def test_one_mask_for_all_rows(self):
        mask = torch.tensor([0, 1 << 3], dtype=torch.int32, device="cuda")
        for allowed in (mask, mask[None], mask.expand(9, 2)):
            self.assertEqual(ops.sample(random(9, 64), allowed=allowed).tolist(), [35] * 9)

    def test_sample_draws_from_the_generator(self):
        logits = torch.zeros(64, 100_000, device="cuda")
        for draw in (
            ops.sample,
            torch.compile(
                lambda x: ops.sample(x) + 100_000 * (ops.sample(x) == ops.sample(x)), fullgraph=True
            ),
        ):
            torch.manual_seed(1)
            first, second = draw(logits), draw(logits)
            self.assertGreater(len(torch.cat([first, second]).unique()), 120)
            self.assertLess((first >= 100_000).sum(), 3)
            torch.manual_seed(1)
            self.assertTrue(torch.equal(draw(logits), first))

    def test_a_graph_draws_anew_at_each_replay(self):
        logits, graph = torch.zeros(64, 100_000, device="cuda"), torch.cuda.CUDAGraph()
        ops.sample(logits)
        with torch.cuda.graph(graph):
            tokens = ops.sample(logits)
        draws = [graph.replay() or tokens.clone() for _ in range(3)]
        self.assertGreater(len(torch.cat(draws).unique()), 180)

    def test_running_out_of_memory_raises_pytorchs_error(self):
        self.assertRaises(torch.OutOfMemoryError, ops.softmax, random(1, 4096).expand(2**30, 4096))

    def test_what_a_launcher_refuses(self):
        self.assertRaisesRegex(RuntimeError, "temperature", ops.softmax, random(4, 8), 0.0)
        self.assertRaisesRegex(RuntimeError, "number of experts", ops.topk_softmax, random(4, 8), 9)


ROW_OPERATORS = {
    "rms_norm": lambda x, weight, seeds: ops.rms_norm(x, weight, 1e-6),
    "add_rms_norm": lambda x, weight, seeds: ops.add_rms_norm(x, x * 3, weight, 1e-6),
    "add_rms_norm_fp8": lambda x, weight, seeds: ops.add_rms_norm_fp8(x, x * 3, weight, 1e-6),
    "layer_norm": lambda x, weight, seeds: ops.layer_norm(x, weight, weight, 1e-6),
    "softmax": lambda x, weight, seeds: ops.softmax(x, 0.7),
    "silu_mul_fp8": lambda x, weight, seeds: ops.silu_mul_fp8(x[:, : x.shape[1] // 2 * 2], "row"),
    "sample_with_log_probability": lambda x, weight, seeds: ops.sample_with_log_probability(
        x, seeds, seeds, top_p=0.9
    ),
}


class Batches(unittest.TestCase):
    def expect_the_same_bits(self, dtype):
        torch.manual_seed(1)
        lengths = [128, 576, 4096, 4097, 7168, 8192, 32000, 50257, 151936, 300_000]
        lengths += [
            int(2 ** (1 + 17 * each)) // step * step + step
            for each in torch.rand(12).tolist()
            for step in (1, 8)
        ]
        for columns, (name, call) in itertools.product(lengths, ROW_OPERATORS.items()):
            rows = min(4096, (1 << 25) // columns)
            # With a gap, the rows of one batch are aligned in every way.
            x = random(rows, columns + 3, dtype=dtype)[:, :columns]
            weight, seeds = random(columns, dtype=dtype), torch.arange(rows, device="cuda")
            whole = [each.view(rows, -1) for each in as_bytes(call(x.contiguous(), weight, seeds))]
            for count, is_dense in itertools.product((1, 2, 7, 33, 100, rows // 2), (False, True)):
                part = slice(first := int(torch.randint(rows - count + 1, ())), first + count)
                results = as_bytes(call(x[part].clone() if is_dense else x[part], weight, seeds[part]))
                for result, expected in zip(results, whole, strict=True):
                    self.assertTrue(
                        torch.equal(result, expected[part].flatten()),
                        f"{name}, {count} of {rows} x {columns}",
                    )

    def test_a_head_has_the_same_bits_at_any_alignment(self):
        q, table, weight = random(500, 4, 131)[..., 1:129], random(500, 128), random(128)
        aligned, positions = q.contiguous(), torch.arange(500, device="cuda")
        for each in (q, aligned):
            ops.rotary_embedding(each, None, positions, table, 128, query_weight=weight)
        self.assertTrue(torch.equal(q, aligned))

    def test_a_row_of_bf16_has_the_same_bits_in_any_batch(self):
        self.expect_the_same_bits(torch.bfloat16)

    def test_a_row_of_f32_has_the_same_bits_in_any_batch(self):
        self.expect_the_same_bits(torch.float32)


if __name__ == "__main__":
    unittest.main()
