"""Formulas that are written in Python, against float64. All but `OnAGpu` also runs under warpwise-check."""

import math
import unittest

import formulas
import torch
from references import assert_quantized, assert_rounded, exact_norm, random
from torch.nn import functional
from warpwise.torch import exp, row_kernel, where

SHAPES = ((5, 100), (3, 1024), (2, 4099), (2, 7168), (1, 20000))


def exact_gated_norm(x, gate, weight):
    return exact_norm(x, weight.new_ones(x.shape[-1])) * weight * functional.silu(gate.double())


class Mistakes(unittest.TestCase):
    def test_untraceable_python_says_what_to_write_and_where(self):
        for advice, body in [
            ("Write where", lambda row, x: 1 if row.load(x) > 0 else 2),
            ("Write where", lambda row, x: 1 if row.sum(row.load(x)) else 2),
            ("maximum", lambda row, x: max(row.load(x), 0)),
            (r"Write exp\(x\)", lambda row, x: math.exp(row.load(x))),
            ("constant length", lambda row, x: range(row.size())),
            ("PyTorch's exp cannot", lambda row, x: torch.exp(row.load(x))),
            ("have no `.mean`", lambda row, x: row.load(x).mean()),
            ("cannot be indexed", lambda row, x: row.load(x)[0]),
            (r"write row.load\(x\)", lambda row, x: x * 2),
            (r"write row.load\(x\)", lambda row, x: row.load(x) * x),
            ("cannot use x.shape", lambda row, x: x.shape),
            ("must be one of the formula's parameters", lambda row, x: row.load(x) * torch.ones(3)),
            ("use the values that store returns", lambda row, x: row.store(x, 1) + row.load(x)),
            ("already used by rows", lambda row, x: row.load(x) + x[row.index()]),
            ("power of two from 8 to 128", lambda row, x: row.sum(row.load(x), groups=48)),
            ("for groups of 128", lambda row, x: row.store_quantized(x, x, 1, groups=64, packed=True)),
            ("True or False", lambda row, x: row.store_quantized(x, x, 1, packed=row.index())),
            ("cannot be in it", lambda row, x: row.reduce(row.load(x), lambda a, b: row.sum(a))),
            ("one number", lambda row, x: row.load_at(x, row.columns())),
        ]:
            line = f"formulas_test.py:{body.__code__.co_firstlineno}: "
            with self.subTest(advice), self.assertRaisesRegex(TypeError, f"{line}.*{advice}"):
                row_kernel(storing(body))

    def test_a_formula_must_store_and_return_nothing(self):
        self.assertRaisesRegex(TypeError, "returns nothing", row_kernel, lambda row, x: exp(row.load(x)))
        self.assertRaisesRegex(TypeError, "stores nothing", row_kernel, lambda row, x: None)
        self.assertRaisesRegex(
            TypeError, "declared as a float", row_kernel, lambda row, x, epsilon=1e-6: None
        )
        self.assertRaisesRegex(
            TypeError, "no tensor that", row_kernel(types={"y": torch.int8}), storing(lambda row, x: 1)
        )

    def test_wrong_tensors_are_named(self):
        x, weight = random(4, 8), random(8)
        for error, message, arguments in [
            (ValueError, "gate is on cpu", (x, x, x.cpu(), weight)),
            (ValueError, "weight's shape", (x, x, x, weight[:7])),
            (ValueError, "x's shape", (x[:3], x, x[:3], weight)),
            (ValueError, "out is written in place", (random(8, 4).t(), x, x, weight)),
            (TypeError, "gate is float64", (x, x, x.double(), weight)),
        ]:
            with self.subTest(message):
                self.assertRaisesRegex(error, message, formulas.gated_norm, *arguments)
        self.assertRaisesRegex(
            TypeError, "out must be float32", formulas.every_expression, x, x.float(), x.long()
        )

    def test_a_wrong_kind_of_number_is_named(self):
        x = random(4, 8)
        by_index = row_kernel(storing(lambda row, x: x[x[0]]))
        self.assertRaisesRegex(TypeError, "x is used as an index", by_index, x, x[0].clone())
        choosing = row_kernel(storing(lambda row, x: where(row.load(x), 1, 2)))
        self.assertRaisesRegex(TypeError, "is a condition, such as x != 0", choosing, x, x)


def storing(body):
    def formula(row, out, x):
        row.store(out, body(row, x))

    return formula


class GatedNorm(unittest.TestCase):
    def test_any_shape(self):
        for shape in SHAPES:
            x, gate, weight = random(*shape), random(*shape), random(shape[-1])
            formulas.gated_norm(out := torch.empty_like(x), x, gate, weight)
            assert_rounded(out, exact_gated_norm(x, gate, weight))

    def test_heads_and_broadcasts_in_place(self):
        qkv, gate, weight = random(2, 3, 6, 64), random(2, 1, 1, 64), random(4, 64)
        expected = qkv.double()
        expected[:, :, :4] = exact_gated_norm(qkv[:, :, :4], gate, weight)
        formulas.gated_norm(qkv[:, :, :4], qkv[:, :, :4], gate, weight, epsilon=1e-6)
        assert_rounded(qkv, expected)

    def test_only_what_is_stored_counts_as_written(self):
        written = [each.name for each in formulas.gated_norm._schema.arguments if each.alias_info]
        self.assertEqual(written, ["out"])

    def test_under_torch_compile(self):
        def doubled(x, weight):
            formulas.gated_norm(out := torch.empty_like(x), x, x, weight)
            return out * 2

        x, weight = random(5, 128), random(128)
        assert_rounded(torch.compile(doubled, fullgraph=True)(x, weight), 2 * exact_gated_norm(x, x, weight))


class OnAGpu(unittest.TestCase):
    def test_opcheck(self):
        torch.library.opcheck(
            formulas.gated_norm, (random(5, 128), random(5, 128), random(5, 128), random(128))
        )

    def test_in_a_graph(self):
        out, x, weight = random(5, 128), random(5, 128), random(128)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            formulas.gated_norm(out, x, x, weight)
        x.normal_()
        graph.replay()
        assert_rounded(out, exact_gated_norm(x, x, weight))

    def test_the_same_bits_in_any_batch(self):
        torch.manual_seed(1)
        for columns in (100, 576, 4096, 4097, 7168, 40000):
            x, weight = (
                random(1000, columns + 1, dtype=torch.float32)[:, 1:],
                random(columns, dtype=torch.float32),
            )
            formulas.standardise(whole := x.clone(), x.clone(), weight)
            for count in (1, 5, 64):
                formulas.standardise(part := x[-count:].clone(), x[-count:], weight)
                self.assertTrue(torch.equal(part, whole[-count:]), f"{count} x {columns}")


class Operations(unittest.TestCase):
    def test_every_expression(self):
        x = 2 * random(len(formulas.EXPRESSIONS), 200, dtype=torch.float32)
        x[:, :3] = x.new_tensor([torch.nan, torch.inf, -torch.inf])
        integers = torch.randint(-9, 9, x.shape, device="cuda")
        formulas.every_expression(out := torch.empty_like(x), x, integers)
        for i, expression in enumerate(formulas.EXPRESSIONS):
            with self.subTest(i):
                # What an activation makes of an infinity is its own affair.
                first = 0 if i in (0, 15, 20, 21, 22, 24, 25) else 3
                expected = expression(torch, x[i].double(), integers[i]).double()
                torch.testing.assert_close(
                    out[i, first:].double(), expected[first:], rtol=1e-5, atol=1e-5, equal_nan=True
                )

    def test_reductions(self):
        for rows, columns in SHAPES:
            x, mask = random(rows, columns) + 50, torch.rand(columns, device="cuda") > 0.5
            best, (spread, logs) = (
                x.new_empty(rows, dtype=torch.int64),
                x.new_empty(2, rows, dtype=torch.float32),
            )
            formulas.summarise(best, spread, logs, x, mask, skipped=7)
            mask[7] = False
            masked = x.double().where(mask, -torch.inf)
            self.assertEqual(best.tolist(), masked.cpu().argmax(1).tolist())
            assert_rounded(logs, masked.logsumexp(1) - x.amin(1), 1e-5)
            assert_rounded(spread, x.double().var(1, correction=0), 1e-4)

    def test_rows_that_an_index_names(self):
        for _, columns in SHAPES:
            table, gains = 30 * random(6, columns), torch.tensor([1, 2, 0.5, 4, -1], device="cuda").bfloat16()
            cache = torch.ones(9, columns, device="cuda", dtype=torch.int8)
            tokens, slots = (
                cache.new_tensor([3, 0, 6, 1, 5], dtype=torch.int32),
                cache.new_tensor([8, 2, 4, -1, 0], dtype=torch.int64),
            )
            formulas.embed_into_cache(cache, slots, table, tokens, gains)
            exact = table.double() * gains[torch.arange(columns) % 3]
            expected = torch.ones_like(cache)
            expected[[8, 2]] = (exact[[3, 0]] * gains[[3, 0], None]).round().clamp(-128, 127).to(torch.int8)
            # The token 6 has no row, and the token 5 no gain.
            expected[[4, 0]] = 0
            self.assertTrue(torch.equal(cache, expected))

    def test_groups_and_fp8(self):
        for rows, columns in SHAPES:
            x, residual, factors = (
                random(rows, columns),
                random(rows, columns),
                random(rows, -(-columns // 8)),
            )
            total, products = x + residual, torch.empty_like(factors, dtype=torch.float32)
            out, scales = (
                torch.empty_like(x, dtype=torch.float8_e4m3fn),
                products.new_empty(rows, -(-columns // 128)),
            )
            formulas.add_and_quantize(out, scales, products, residual, x, factors)
            self.assertTrue(torch.equal(residual, total))
            assert_quantized((out, scales), total.double())
            padded = functional.pad(total.double(), (0, -columns % 8), value=1)
            assert_rounded(products, padded.unflatten(1, (-1, 8)).prod(2) * factors)


if __name__ == "__main__":
    unittest.main()
