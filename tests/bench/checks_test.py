"""The benchmarks' checks must accept right outputs and refuse wrong ones. It needs PyTorch, and no GPU."""

import sys
import unittest
from pathlib import Path
from unittest import mock

import torch
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import block_scaled  # noqa: E402
import kernel_cases as cases  # noqa: E402
import moe_cases  # noqa: E402
import python_formulas as formulas  # noqa: E402
import request_cases  # noqa: E402
from graph_timing import MOST_SETS, as_list  # noqa: E402
from sampling_cases import JOBS, PATTERNS, Logits, route_in_pytorch, sample_job  # noqa: E402

torch.set_num_threads(1)


class Seeded(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(1)


def kernel_passes(name, function, rows=4, columns=7168, calls=2):
    """Runs `function` as the benchmark does, on two sets of inputs."""
    kernel = cases.KERNELS[name]
    case = cases.Case(name, rows, columns, torch.float32 if name == "topk_softmax" else torch.bfloat16)
    with mock.patch.object(cases, "POOL_BYTES", 1 << 18):
        weights = [cases.make_input("weight", case, torch.randn, "cpu") for _ in range(kernel.weights)]
        sets = [
            [*(cases.make_input(kind, case, torch.randn, "cpu") for kind in kernel.inputs), *weights]
            for _ in range(2)
        ]
    before = [[each.clone() for each in inputs] for inputs in sets]
    for _ in range(calls):
        outputs = [as_list(function(*inputs)) for inputs in sets]
    return kernel.is_right([torch.stack(each) for each in zip(*outputs, strict=True)], before, sets, calls)


def with_last_zeroed(function, output):
    def wrong(*inputs):
        outputs = [each.contiguous().clone() for each in as_list(function(*inputs))]
        rows = outputs[output].view(len(outputs[output]), -1)
        # Tiled scales end in padding.
        last_row = rows[rows.view(torch.uint8).any(-1).nonzero()[-1].item()]
        last_row.view(torch.uint8).zero_()
        return outputs

    return wrong


def norm_before_adding(x, residual, weight):
    normed = cases.rms_norm(residual, weight)
    residual.add_(x)
    return normed


def softmax_of_most(x):
    odds = x.float().exp()
    return (odds / odds[..., :-256].sum(-1, keepdim=True)).to(x.dtype)


def fp8_with_a_wasteful_scale(x):
    values, scales = cases.quantize_fp8(x)
    return (values.float() / 2).to(values.dtype), scales * 2


def mxfp8_with_a_wasteful_scale(x):
    values, scales = block_scaled.quantize_mxfp8(x)
    return (values.float() / 2).to(values.dtype), scales + (scales != 0)


def mxfp8_with_scales_in_rows(x):
    values, scales = block_scaled.quantize_mxfp8(x)
    return values, block_scaled.from_tiles(scales)


def mxfp8_without_padding(x):
    values, scales = block_scaled.quantize_mxfp8(x)
    return values, scales.clamp(min=1)


def nvfp4_with_swapped_halves(x, residual, weight):
    values, scales = block_scaled.quantize_nvfp4(cases.add_rms_norm(x, residual, weight))
    return values << 4 | values >> 4, scales


def truncated_int8(x, weight):
    _, scales = cases.smooth_int8(x, weight)
    return (x.float() * weight / scales[:, None]).to(torch.int8), scales


def one_expert_twice(x):
    weights, experts = cases.topk_softmax(x)
    return weights, experts[:, [0, 0, 2, 3, 4, 5, 6, 7]]


def gather_that_scatters(pool, indices):
    rows = torch.zeros_like(pool[indices])
    pool[indices] = rows
    return rows


def scatter_that_gathers(pool, indices, rows):
    rows.copy_(pool[indices])
    return ()


def scatter_that_strays(pool, indices, rows):
    pool.zero_()
    return cases.scatter_rows(pool, indices, rows)


WRONG_RESIDUAL_NORMS = {
    "never adds": lambda x, residual, weight: cases.rms_norm(residual, weight),
    "does not store the sum": lambda x, residual, weight: cases.rms_norm(residual + x, weight),
    "stores x": lambda x, residual, weight: cases.rms_norm(residual.copy_(x), weight),
    "normalises before it adds": norm_before_adding,
}
WRONG_KERNELS = {
    "rms_norm": {
        "does not normalise": lambda x, weight: x * weight,
        "uses one scale for all rows": lambda x, weight: x * weight * x.float().square().mean().rsqrt(),
        "subtracts the mean": lambda x, weight: cases.layer_norm(x, weight, 0 * weight),
    },
    "add_rms_norm": WRONG_RESIDUAL_NORMS,
    "add_rms_norm_fp8": {
        fault: lambda *inputs, norm=norm: cases.quantize_fp8(norm(*inputs))
        for fault, norm in WRONG_RESIDUAL_NORMS.items()
    },
    "add_rms_norm_nvfp4": {
        "swaps the halves of a byte": nvfp4_with_swapped_halves,
        "normalises before it adds": lambda *inputs: block_scaled.quantize_nvfp4(norm_before_adding(*inputs)),
    },
    "quantize_mxfp8": {
        "wastes half the range": mxfp8_with_a_wasteful_scale,
        "does not tile": mxfp8_with_scales_in_rows,
        "leaves the padding": mxfp8_without_padding,
    },
    "layer_norm": {
        "keeps the mean": lambda x, weight, bias: cases.rms_norm(x, weight) + bias,
        "takes the weight for the bias": lambda x, weight, bias: cases.layer_norm(x, weight, weight),
    },
    "modulated_norm": {"swaps its vectors": lambda x, gains, shifts: cases.modulate(x, shifts, gains)},
    "silu_mul": {"is GELU": cases.gated(functional.gelu)},
    "gelu_mul": {"approximates": cases.gated(lambda x: functional.gelu(x, approximate="tanh"))},
    "silu_mul_fp8": {"is GELU": lambda x: cases.quantize_fp8(cases.gated(functional.gelu)(x))},
    "soft_cap_log_softmax": {"does not cap": lambda x: x.log_softmax(-1)},
    "smoothed_int8": {"truncates": truncated_int8},
    "python_dynamic_tanh": {
        "swaps its vectors": lambda x, weight, bias: formulas.dynamic_tanh(x, bias, weight)
    },
    "python_spherical_step": {
        "swaps its matrices": lambda x, update, rates: formulas.spherical_step(update, x, rates)
    },
    "python_gated_head_norm": {
        "takes the norm of the whole row": lambda x, gate, weight: cases.rms_norm(x, weight) * gate.sigmoid()
    },
    "softmax": {"leaves columns out of the sum": softmax_of_most},
    "topk_softmax": {
        "gives one expert twice": one_expert_twice,
        "is 1% off": lambda x: (cases.topk_softmax(x)[0] * 1.01, cases.topk_softmax(x)[1]),
    },
    "quantize_fp8": {"wastes half the range": fp8_with_a_wasteful_scale},
    "transpose": {"only reshapes": lambda x: x.reshape(x.shape[::-1])},
    "gather_rows_operator": {"scatters": gather_that_scatters},
    "scatter_rows_operator": {
        "does nothing": lambda *inputs: (),
        "gathers": scatter_that_gathers,
        "writes other rows too": scatter_that_strays,
    },
}


class Kernels(Seeded):
    def test_pytorch_passes(self):
        for name, kernel in cases.KERNELS.items():
            with self.subTest(name):
                self.assertTrue(kernel_passes(name, kernel.pytorch))

    def test_each_kernel_has_wrong_versions_that_fail(self):
        for name in cases.KERNELS:
            for fault, function in WRONG_KERNELS[name].items():
                with self.subTest(name, fault=fault):
                    self.assertFalse(kernel_passes(name, function))

    def test_one_wrong_row_of_any_output_fails(self):
        for name, kernel in cases.KERNELS.items():
            has_two_outputs = name.endswith(("fp8", "fp4", "int8", "topk_softmax"))
            for output in range(0 if name.startswith("scatter") else 1 + has_two_outputs):
                with self.subTest(name, output=output):
                    self.assertFalse(kernel_passes(name, with_last_zeroed(kernel.pytorch, output)))

    def test_a_single_row_shows_a_norm_that_does_nothing(self):
        self.assertFalse(kernel_passes("rms_norm", lambda x, weight: x * weight, rows=1))


class Experts(Seeded):
    def test_only_a_right_order_passes(self):
        experts, block = torch.tensor([[5, 2], [2, 9]]), moe_cases.BLOCK

        def passes(*blocks, block_experts=(2, 5, 9)):
            rows = [each for own in blocks for each in [*own, *[4] * (block - len(own))]]
            return moe_cases.is_aligned([torch.tensor(rows), torch.tensor(block_experts)], experts)

        self.assertTrue(passes([1, 2], [0], [3]))
        self.assertTrue(passes([2, 1], [0], [3]))
        self.assertFalse(passes([1], [0], [3]))
        self.assertFalse(passes([1, 1], [0], [3]))
        self.assertFalse(passes([1, 0], [2], [3]))
        self.assertFalse(passes([1, 2], [0], [3], block_experts=(2, 5, -1)))

    def test_only_a_right_sum_passes(self):
        job = moe_cases.JOBS["moe_combine"]
        rows, places, weights, shared = inputs = job.make_inputs(3, "cpu")
        right = (torch.einsum("tk,tkc->tc", weights, rows[places].float()) + shared).bfloat16()
        self.assertTrue(job.is_right([right], *inputs))
        self.assertFalse(job.is_right([right - shared], *inputs))
        self.assertFalse(job.is_right([right], rows, places.flip(1), weights, shared))


class Requests(Seeded):
    def test_only_a_sampler_that_applies_everything_passes(self):
        inputs = request_cases.make_requests(64, "cpu", 2048)
        given = request_cases.Requests(*inputs)

        def passes(drawn_from, reported=given.logits, rank_error=0):
            tokens = draw(drawn_from, request_cases.TOP_K, request_cases.TOP_P)[:, None]
            logarithms = reported.log_softmax(-1)
            ranks = (reported >= reported.gather(-1, tokens)).sum(-1) + rank_error
            best = logarithms.topk(request_cases.BEST)
            outputs = [tokens[:, 0], logarithms.gather(-1, tokens)[:, 0], ranks, best.indices, best.values]
            return request_cases.is_sampled(outputs, *inputs)

        adjusted = request_cases.adjusted(given)
        self.assertTrue(passes(adjusted))
        self.assertFalse(passes(adjusted, rank_error=1))
        self.assertFalse(passes(adjusted, reported=adjusted))
        self.assertFalse(passes(request_cases.adjusted(given._replace(counts=0 * given.counts))))
        self.assertFalse(passes(request_cases.adjusted(given._replace(allowed=0 * given.allowed - 1))))

    def test_only_a_verifier_with_the_right_odds_passes(self):
        logits, drafts, _, probabilities, _ = inputs = request_cases.make_chains(400, "cpu", 256)
        of_drafts = (logits[:, :-1].softmax(-1) / probabilities).gather(-1, drafts.long()[..., None])[..., 0]

        def passes(odds, shift=1):
            accepted = (torch.rand_like(odds) < odds).cumprod(-1).sum(-1, keepdim=True)
            tokens = torch.nn.functional.pad(drafts, (0, 1))
            tokens = tokens.scatter(-1, accepted, (tokens.gather(-1, accepted) + shift) % 256)
            return request_cases.is_verified([tokens.where(torch.arange(5) <= accepted, -1)], *inputs)

        self.assertTrue(passes(of_drafts))
        self.assertFalse(passes(of_drafts, shift=0))
        self.assertFalse(passes(of_drafts / 2))
        self.assertFalse(passes(of_drafts * 100))


def draw(logits, k=0, p=1.0):
    return sample_job(k, p).pytorch(logits, None)


def draw_from_first_half(logits, k, p):
    return draw(logits[:, : logits.shape[1] // 2], k, p)


class Sampling(Seeded):
    """With as few draws as the benchmark has for any shape."""

    FILTERS = {"sample": (0, 1.0), "sample_top_p": (0, 0.9), "sample_top_k_top_p": (50, 0.9)}

    def passes(self, name, sampler, pattern=""):
        logits = Logits(MOST_SETS, 4096, pattern).make("cpu")
        return JOBS[name].make_check(logits, None)([sampler(logits, *self.FILTERS[name])], True)

    def test_right_draws_pass(self):
        for name in self.FILTERS:
            for pattern in PATTERNS:
                with self.subTest(name, pattern=pattern):
                    self.assertTrue(self.passes(name, draw, pattern))

    def test_wrong_draws_fail(self):
        samplers = {
            "always token 0": lambda x, k, p: torch.zeros(len(x), dtype=torch.int32),
            "no token": lambda x, k, p: torch.full([len(x)], -1),
            "any token": lambda x, k, p: torch.randint(x.shape[1], [len(x)]),
            "the best token": lambda x, k, p: x.argmax(-1),
            "too hot": lambda x, k, p: draw(x / 2, k, p),
            "too cold": lambda x, k, p: draw(x * 3, k, p),
            "half the row": draw_from_first_half,
        }
        for name in self.FILTERS:
            for fault, sampler in samplers.items():
                with self.subTest(name, fault=fault):
                    self.assertFalse(self.passes(name, sampler))

    def test_a_wrong_filter_fails(self):
        for name, k, p in [
            ("sample", 0, 0.5),
            ("sample_top_p", 0, 1.0),
            ("sample_top_p", 0, 0.4),
            ("sample_top_k_top_p", 50, 1.0),
            ("sample_top_k_top_p", 2, 0.9),
        ]:
            with self.subTest(name, k=k, p=p):
                self.assertFalse(self.passes(name, lambda x, *_, k=k, p=p: draw(x, k, p)))

    def test_one_token_for_equal_logits_fails(self):
        for name in self.FILTERS:
            with self.subTest(name):
                self.assertFalse(self.passes(name, lambda x, *_: torch.full([len(x)], 7), "flat"))


class TopK(Seeded):
    def setUp(self):
        super().setUp()
        self.logits = Logits(4, 4096, "tied").make("cpu")
        self.ranked = self.logits.sort(descending=True, stable=True).indices
        self.check = JOBS["top_k_50"].make_check(self.logits, None)

    def verdicts(self, indices):
        """As ours, and as a peer."""
        outputs = [self.logits.gather(-1, indices), indices]
        return self.check(outputs, True), self.check(outputs, False)

    def test_right_columns_pass(self):
        self.assertEqual(self.verdicts(self.ranked[:, :50]), (True, True))

    def test_only_a_peer_may_skip_the_order_the_rule_for_ties_and_the_values(self):
        self.assertEqual(self.verdicts(self.ranked[:, :50].flip(-1)), (False, True))
        self.assertEqual(self.verdicts(self.ranked[:, [*range(49), 50]]), (False, True))
        self.assertFalse(self.check([self.ranked[:, :50]], True))
        self.assertTrue(self.check([self.ranked[:, :50]], False))

    def test_wrong_columns_fail(self):
        for places in ([*range(49), 4000], [*range(49), 48], [*range(49)]):
            self.assertEqual(self.verdicts(self.ranked[:, places]), (False, False))

    def test_wrong_values_fail(self):
        self.assertFalse(self.check([torch.zeros(4, 50), self.ranked[:, :50]], False))


class Routing(Seeded):
    def setUp(self):
        super().setUp()
        self.logits, self.bias = Logits(1024, 256).make("cpu"), torch.randn(256) / 10
        self.check = JOBS["route_grouped"].make_check(self.logits, self.bias)
        self.weights, self.experts = route_in_pytorch(self.logits, self.bias)

    def test_right_experts_pass(self):
        self.assertTrue(self.check([self.weights, self.experts], True))

    def test_only_a_peer_may_skip_the_order(self):
        backwards = [self.weights.flip(-1), self.experts.flip(-1)]
        self.assertEqual((self.check(backwards, True), self.check(backwards, False)), (False, True))

    def test_one_row_that_ignores_the_bias_or_the_groups_fails(self):
        odds = self.logits[-1].sigmoid()
        for wrong in (
            route_in_pytorch(self.logits[-1], 0 * self.bias)[1],
            (odds + self.bias).topk(8).indices,
        ):
            self.experts[-1], self.weights[-1] = wrong, 2.5 * odds[wrong] / odds[wrong].sum()
            self.assertFalse(self.check([self.weights, self.experts], False))

    def test_one_wrong_weight_fails(self):
        self.weights[-1, -1] *= 1.01
        self.assertFalse(self.check([self.weights, self.experts], False))


if __name__ == "__main__":
    unittest.main()
