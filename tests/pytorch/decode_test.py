"""The operators of a decode step against float64. Bf16 also runs under warpwise-check.

The kernels' own tests try many more shapes. These show that each argument reaches its kernel.
"""

import functools
import itertools
import unittest

import torch
from references import ROUNDING, assert_rounded, exact_gated, exact_norm, exact_rotation, ops, random
from torch.nn import functional

FP8 = torch.float8_e4m3fn
LAYER_CHANNELS = (384, 128, 256, 128)


def assert_near(actual, exact, roundings=2):
    """Where terms are rounded before they are added, the error is relative to the whole row."""
    error = (actual.double() - exact).norm(dim=-1)
    assert (error <= roundings * ROUNDING[actual.dtype] * exact.norm(dim=-1)).all(), error.max()


def exact_attention(queries, keys, values, table, lengths, scale):
    results = []
    for query, pages, length in zip(queries.double(), table, lengths.tolist(), strict=True):
        own = (
            each[pages].flatten(0, 1)[:length].repeat_interleave(len(query) // each.shape[2], 1)
            for each in (keys, values)
        )
        scores = torch.einsum("hd,thd->ht", query, next(own)) * scale
        results.append((torch.einsum("ht,thd->hd", scores.softmax(-1), next(own)), scores.logsumexp(-1)))
    return map(torch.stack, zip(*results, strict=True))


class Bf16(unittest.TestCase):
    dtype = torch.bfloat16

    def random(self, *shape):
        return random(*shape, dtype=self.dtype)

    def test_linear(self):
        x, weight, bias, norm = (
            self.random(2, 3, 200),
            self.random(48, 200),
            self.random(48),
            self.random(200),
        )
        exact = functional.linear(x.double(), weight.double())
        assert_near(ops.linear(x, weight), exact)
        assert_near(ops.linear(x, weight.t().contiguous().t(), bias, constant=True), exact + bias)
        normed = functional.linear(exact_norm(x, norm), weight.double() / 16)
        for gate, named in (("gelu", {}), ("gelu_tanh", {"approximate": "tanh"})):
            assert_near(
                ops.linear(x, weight / 16, norm_weight=norm, gate=gate),
                exact_gated(functional.gelu, normed, **named),
            )
        residual = self.random(2, 3, 48) * 10
        exact += residual
        ops.linear(x, weight, residual=residual, out=residual)
        assert_near(residual, exact)
        with self.assertRaisesRegex(RuntimeError, "at most 32 rows"):
            ops.linear(self.random(33, 200), weight)

    def test_attention_to_a_cache_with_its_heads_first(self):
        queries, cache = self.random(3, 6, 64), self.random(20, 2, 2, 16, 64)
        keys, values = cache.transpose(2, 3).unbind(1)
        table, lengths = (
            torch.randperm(20, device="cuda").repeat(3, 1),
            torch.tensor([300, 1, 77], device="cuda"),
        )
        for scale, index_type in ((None, torch.int32), (0.3, torch.int64)):
            arguments = (queries, keys, values, table.to(index_type), lengths.to(index_type), scale)
            exact, logs = exact_attention(
                queries, keys.double(), values.double(), table, lengths, scale or 1 / 8
            )
            out, our_logs = ops.paged_attention_with_log_sum_exp(*arguments)
            assert_near(out, exact)
            assert_rounded(our_logs, logs, 1e-4)
            self.assertTrue(torch.equal(ops.paged_attention(*arguments), out))

    def expect_layers_like_a_chain(self, weights, scales):
        """Each product has the bits of `linear`, so only attention's roundings differ."""
        x, norms, head_norms = self.random(3, 128), self.random(2, 2, 128), self.random(2, 2, 64)
        biases = [self.random(*each.shape[:2]) / 4 for each in weights]
        cache, angles = self.random(2, 2, 9, 16, 2, 64), random(40, 64, dtype=torch.float32) / 2
        pages, lengths = torch.randperm(9, device="cuda").view(3, 3), torch.tensor([40, 1, 17], device="cuda")
        ours, our_cache, positions = x.clone(), cache.clone(), lengths - 1
        common = (pages, lengths, angles, 0.01, *head_norms, "gelu", *biases, *scales)
        ops.decode_layers(ours, *weights, *norms, *our_cache, *common)

        slots = pages.gather(1, positions[:, None] // 16)[:, 0] * 16 + positions % 16
        for i in range(2):
            qkv, output, gate_and_up, down = (
                functools.partial(
                    ops.linear,
                    weight=weight[i],
                    bias=bias[i],
                    epsilon=0.01,
                    scales=None if scale is None else scale[i],
                )
                for weight, bias, scale in zip(weights, biases, scales, strict=True)
            )
            q, k, v = qkv(x, norm_weight=norms[0, i]).view(3, 6, 64).split(2, 1)
            ops.rotate_and_append(
                q, k, v, *cache[:, i], slots, positions, angles, "halves", *head_norms[:, i], 0.01
            )
            x = output(ops.paged_attention(q, *cache[:, i], pages, lengths).flatten(1), residual=x)
            x = down(gate_and_up(x, norm_weight=norms[1, i], gate="gelu"), residual=x)
        assert_near(ours, x.double(), 4)
        assert_near(our_cache, cache.double(), 4)

    def test_all_layers_in_one_launch(self):
        weights = [self.random(2, each, 128) / 16 for each in LAYER_CHANNELS]
        self.expect_layers_like_a_chain(weights, [None] * 4)


class Half(Bf16):
    dtype = torch.float16


class OtherForms(unittest.TestCase):
    def test_linear_with_weights_of_fp8(self):
        for dtype, fp8, rows in itertools.product(
            (torch.bfloat16, torch.float16), (FP8, torch.float8_e5m2), (1, 32)
        ):
            x, weight = random(rows, 2000, dtype=dtype), random(300, 2000).to(fp8)
            of_channels, of_blocks = torch.rand(300, device="cuda"), torch.rand(3, 16, device="cuda")
            spread = of_blocks.repeat_interleave(128, 0).repeat_interleave(128, 1)[:300, :2000]
            for scales, factors in ((of_channels, of_channels[:, None]), (of_blocks, spread)):
                assert_near(
                    ops.linear(x, weight, scales=scales), x.double() @ (weight.double() * factors).t()
                )

    def test_all_layers_with_weights_of_fp8(self):
        weights = [random(2, each, 128).to(FP8) for each in LAYER_CHANNELS]
        shapes = [(2, 384), (2, 1, 1), (2, 2, 1), (2, 128, 1)]
        Bf16().expect_layers_like_a_chain(weights, [torch.rand(each, device="cuda") / 8 for each in shapes])

    def test_a_row_of_a_models_size_has_the_same_bits_in_any_batch(self):
        for channels, terms in ((6144, 1024), (2048, 8192), (24576, 4096)):
            x, weight, norm = random(32, terms), random(channels, terms) / 50, random(terms)
            whole = ops.linear(x, weight, norm_weight=norm, gate="silu")
            assert_near(whole, exact_gated(functional.silu, exact_norm(x, norm) @ weight.double().t()))
            for rows in (1, 8, 9, 16, 17):
                self.assertTrue(
                    torch.equal(ops.linear(x[-rows:], weight, norm_weight=norm, gate="silu"), whole[-rows:])
                )

    def test_appending_to_a_cache_of_fp8_and_attending_to_it(self):
        qkv, weights, table = (
            random(5, 8, 128),
            random(2, 128, dtype=torch.float32),
            random(9, 128, dtype=torch.float32),
        )
        scales, cache = table.new_tensor([0.1, 0.02]), torch.zeros(2, 3, 2, 2, 128, device="cuda").to(FP8)
        positions, slots = torch.arange(5, device="cuda"), torch.tensor([4, 5, 0, 1, 2], device="cuda")
        q, k, v = qkv.split([4, 2, 2], 1)
        exact_q, exact_k = (
            exact_rotation(exact_norm(*each), table[positions], "adjacent")
            for each in zip((q, k), weights, strict=True)
        )
        ops.rotate_and_append(
            q, k, v, *cache, slots, positions, table, "adjacent", *weights, 1e-6, False, *scales
        )
        assert_rounded(q, exact_q, 2e-5)
        stored = cache.double() * scales.view(2, 1, 1, 1, 1)
        torch.testing.assert_close(
            stored.flatten(1, 2)[:, slots], torch.stack([exact_k, v.double()]), rtol=2**-4 + 1e-4, atol=2e-4
        )
        pages, lengths = slots.new_tensor([2, 0, 1]).repeat(5, 1), positions + 1
        exact, _ = exact_attention(q, *stored, pages, lengths, 128**-0.5)
        assert_near(ops.paged_attention(q, *cache, pages, lengths, None, *scales), exact)

    def test_two_halves_of_a_context_merge_into_the_whole(self):
        queries, (keys, values) = random(2, 8, 256), random(2, 4096, 16, 2, 256)
        table, lengths = (
            torch.arange(4096, device="cuda").view(2, -1),
            torch.tensor([32768, 20000], device="cuda"),
        )
        first = ops.paged_attention_with_log_sum_exp(queries, keys, values, table, lengths.clamp(max=16384))
        second = ops.paged_attention_with_log_sum_exp(queries, keys, values, table[:, 1024:], lengths - 16384)
        out, logs = ops.merge_attention(*first, *second)
        exact, exact_logs = exact_attention(queries, keys.double(), values.double(), table, lengths, 1 / 16)
        assert_near(out, exact)
        assert_rounded(logs, exact_logs, 1e-4)


if __name__ == "__main__":
    unittest.main()
