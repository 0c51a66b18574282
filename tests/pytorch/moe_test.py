"""A mixture of experts on the operators, and the formats with scales of one byte.

It runs on a GPU or under warpwise-check. Each operator takes seconds to build, so Layer and Formats try each
part of the binding once, and EveryOperator tries the remaining operators.
"""

import unittest

import torch
from block_formats import assert_block_scaled, assert_packed
from references import (
    assert_quantized,
    assert_rounded,
    assert_stands_for,
    exact_gated,
    exact_norm,
    ops,
    random,
)
from torch.nn import functional
from warpwise.torch import row_kernel


def assert_like_fake(operator, *arguments, **named):
    """Calls the operator, and checks that torch.compile expects the results that it gives."""
    results = operator(*arguments, **named)

    def on_meta(each):
        return each.to("meta") if isinstance(each, torch.Tensor) else each

    fakes = operator(*map(on_meta, arguments), **{name: on_meta(each) for name, each in named.items()})
    pairs = zip(results, fakes, strict=True) if isinstance(results, tuple) else [(results, fakes)]
    for real, fake in pairs:
        assert (real.shape, real.dtype, real.stride()) == (fake.shape, fake.dtype, fake.stride())
    return results


def exact_layer_norm(x):
    return functional.layer_norm(x.double(), x.shape[-1:], eps=1e-6)


def gpt_oss(x):
    gate, up = x.double()[..., ::2].clamp(max=7), x.double()[..., 1::2].clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


class Seeded(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(1)


class Layer(Seeded):
    def test_a_layer_gives_what_a_loop_over_the_tokens_gives(self):
        tokens, experts, k, block = 11, 6, 3, 4
        x, shared, first = random(tokens, 32), random(tokens, 32), random(experts, 32, 64)
        is_padding = torch.arange(tokens, device="cuda") >= 9
        weights, chosen = ops.topk_softmax(random(tokens, experts), k, is_padding=is_padding)
        self.assertEqual(chosen[9:].tolist(), [[-1] * k] * 2)

        places, assignments, block_experts, starts = assert_like_fake(ops.moe_align, chosen, experts, block)
        rows = assert_like_fake(ops.moe_scatter, x, places, assignments)
        middle = x.new_zeros(len(assignments), 64)
        for row in (assignments < tokens * k).nonzero().flatten().tolist():
            expert = int(block_experts[row // block])
            self.assertTrue(starts[expert] <= row < starts[expert + 1])
            middle[row] = rows[row].double() @ first[expert].double()
        activated = assert_like_fake(
            ops.moe_activation, middle, places, limit=7.0, alpha=1.702, up_bias=1.0, interleaved=True
        )
        out = assert_like_fake(ops.moe_combine, activated, places, weights, shared, scale=2.0)

        exact = shared.double()
        for token in range(9):
            for j in range(k):
                product = (x[token].double() @ first[chosen[token, j]].double()).bfloat16()
                exact[token] += 2 * weights[token, j].double() * gpt_oss(product)
        # The activations are rounded to bf16, and are at most 56.
        assert_rounded(out, exact, of_cancelling=2 * 56 * 2**-9)

    def test_the_first_rows_of_each_expert_get_packed_scales(self):
        x, counts = random(3, 5, 2 * 640), torch.tensor([2, 0, 5], device="cuda")
        values, scales = assert_like_fake(
            ops.moe_activation_fp8, x, counts=counts, scales="group_packed_batched"
        )
        self.assertEqual(scales.stride(), (16, 1, 8))
        for expert, count in enumerate(counts.tolist()):
            exact = exact_gated(functional.silu, x[expert, :count])
            assert_packed((values[expert, :count], scales[expert, :count]), exact)


@row_kernel
def doubled_in_nvfp4(row, out, scales, x, global_scale):
    row.store_block_scaled(out, scales, 2 * row.load(x), "nvfp4", global_scale)


@row_kernel
def embed_with_packed_scales(row, out, scales, table, tokens, weight):
    row.store_quantized(out, scales, row.load_at(table, tokens[row.index()]) * row.load(weight), packed=True)


class Formats(Seeded):
    def test_an_operator_and_a_formula_give_the_same_nvfp4(self):
        x, global_scale = random(2, 3, 80), torch.tensor([100.0], device="cuda")
        outputs = assert_like_fake(ops.quantize_fp4, 2 * x, global_scale=global_scale)
        assert_block_scaled(outputs, 2 * x.double(), 100)
        in_rows = assert_like_fake(ops.quantize_fp4, x, "nvfp4_row_major")
        assert_block_scaled(in_rows, x.double(), is_tiled=False)

        out, scales = (torch.empty_like(each) for each in outputs)
        doubled_in_nvfp4(out, scales, x, global_scale)
        self.assertTrue(torch.equal(out, outputs[0]))
        self.assertTrue(torch.equal(scales.view(torch.uint8), outputs[1].view(torch.uint8)))
        with self.assertRaisesRegex(ValueError, r"scales' shape is \(6, 5\), not \(128, 8\)"):
            doubled_in_nvfp4(out, in_rows[1].view(6, 5), x, global_scale)
        with self.assertRaisesRegex(RuntimeError, "the global scale is not one number"):
            doubled_in_nvfp4(out, scales, x, global_scale[:0])

    def test_a_formula_gives_packed_scales_in_the_operators_layouts(self):
        for rows, columns, form in (
            ((5,), 131, "group_packed"),
            ((2, 3), 640, "group_packed"),
            ((2, 3), 640, "group_packed_batched"),
        ):
            table, weight, tokens = random(7, columns), random(columns), torch.randint(7, rows, device="cuda")
            exact = table.double()[tokens] * weight.double()
            out, scales = (
                torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device="cuda")
                for each in ops.quantize_fp8(exact.float().to("meta"), form)
            )
            embed_with_packed_scales(out, scales, table, tokens, weight)
            assert_packed((out, scales), exact)
        for error, message, outputs in (
            (ValueError, "scales must be column-major", (out, scales.contiguous())),
            (ValueError, r"scales' shape is \(2, 3, 1\), not \(2, 3, 2\)", (out, scales[..., :1])),
            (TypeError, "scales must be int32", (out, scales.view(torch.float32))),
            (TypeError, "out must be float8_e4m3fn or", (out.view(torch.int8), scales)),
        ):
            self.assertRaisesRegex(error, message, embed_with_packed_scales, *outputs, table, tokens, weight)

    def test_rows_that_are_not_whole_blocks_are_refused(self):
        for operator, scales in (
            (ops.quantize_fp4, "nvfp4"),
            (ops.quantize_fp4, "mx"),
            (ops.quantize_fp8, "mx"),
        ):
            with self.assertRaisesRegex(ValueError, "a multiple of (16|32) values, not of 24"):
                operator(random(2, 24), scales)


@row_kernel
def in_mxfp8(row, out, scales, x):
    row.store_block_scaled(out, scales, row.load(x), "mxfp8")


class EveryOperator(Seeded):
    def test_the_fused_kernels(self):
        x, weight = random(130, 128), random(128)
        assert_block_scaled(
            assert_like_fake(ops.rms_norm_fp4, x, weight, 1e-6, scales="mx"), exact_norm(x, weight)
        )
        residual, large = random(130, 128), torch.tensor([64.0], device="cuda")
        outputs = ops.add_rms_norm_fp4(x, residual, weight, 1e-6, global_scale=large)
        assert_block_scaled(outputs, exact_norm(residual, weight), 64)
        assert_block_scaled(ops.silu_mul_fp4(x, "mx"), exact_gated(functional.silu, x))
        assert_block_scaled(
            ops.gelu_mul_fp4(x, "tanh", "mx"), exact_gated(functional.gelu, x, approximate="tanh")
        )
        outputs = assert_like_fake(ops.quantize_fp8, x, "mx")
        assert_block_scaled(outputs, x.double())
        out, scales = (torch.empty_like(each) for each in outputs)
        in_mxfp8(out, scales, x)
        assert_block_scaled((out, scales), x.double())

    def test_a_layer_norm_gives_nvfp4(self):
        x, (weight, bias) = random(5, 80, dtype=torch.float32), random(2, 80, dtype=torch.float32)
        large = torch.tensor([64.0], device="cuda")
        outputs = assert_like_fake(ops.layer_norm_fp4, x, weight, bias, 1e-6, global_scale=large)
        assert_block_scaled(outputs, exact_layer_norm(x) * weight + bias, 64)

    def test_layer_norm_and_softmax(self):
        x, (weight, bias) = random(2, 5, 640), random(2, 640, dtype=torch.float32)
        outputs = assert_like_fake(ops.layer_norm_fp8, x, weight, bias, 1e-6, "group_packed")
        assert_packed(outputs, exact_layer_norm(x) * weight + bias)
        outputs = assert_like_fake(ops.layer_norm_fp8, x, None, None, 1e-6, "row")
        assert_quantized(outputs, exact_layer_norm(x), 640, of_cancelling=2e-6)
        exact, large = (x.double() / 2).softmax(-1), torch.tensor([448.0 * 6], device="cuda")
        assert_quantized(assert_like_fake(ops.softmax_fp8, x, 2.0), exact)
        assert_block_scaled(assert_like_fake(ops.softmax_fp4, x, 2.0, global_scale=large), exact, 448 * 6)

    def test_the_experts_rows(self):
        x, chosen = random(64, 64), torch.arange(128, device="cuda").view(64, 2) % 2
        places, assignments, _, _ = ops.moe_align(chosen, 2, 1)
        rows = torch.cat([x, x]).double()
        assert_block_scaled(assert_like_fake(ops.moe_scatter_fp4, x, places, assignments, "mx"), rows)
        values, scales = assert_like_fake(ops.moe_scatter_fp8, x, places, assignments, "row")
        assert_stands_for(values, scales, rows)
        outputs = assert_like_fake(ops.moe_activation_fp4, rows.bfloat16(), places, scales="mx")
        assert_block_scaled(outputs, exact_gated(functional.silu, rows))

    def test_torch_compile_takes_any_number_of_tokens(self):
        @torch.compile(dynamic=True, fullgraph=True, backend="aot_eager")
        def there_and_back(x, chosen, weights):
            places, assignments, _, _ = ops.moe_align(chosen, 8, 4)
            return ops.moe_combine(ops.moe_scatter(x, places, assignments), places, weights)

        for tokens in (3, 5, 40):
            x, chosen = random(tokens, 32), torch.randint(8, (tokens, 2), device="cuda")
            with torch._dynamo.config.patch(error_on_recompile=True):
                self.assertTrue(
                    torch.equal(there_and_back(x, chosen, torch.ones(tokens, 2, device="cuda")), 2 * x)
                )


if __name__ == "__main__":
    unittest.main()
