"""How the operators behave towards autograd, and towards tensors that overlap.

It runs on a GPU or under warpwise-check. Each operator that runs takes seconds to build, so only those that
write in place do; the others are tried on fake tensors.
"""

import unittest

import torch
from references import ops
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode


def ones(*shape):
    return torch.ones(shape, device="cuda")


def positions():
    return torch.arange(2, device="cuda")


def places():
    return positions().int()[:, None]


def attend(operator, x):
    cache = ones(1, 1, 1, 64).half()
    return operator(x.repeat(1, 8)[:, None].half(), cache, cache, positions()[:, None], positions())


def reduce(operator, x):
    return operator(x, ones(*x.shape), None, 1e-6, ones(64).byte(), [16, 32], 0)


# Each writes its first argument, and reads its second. Both are 2 x 8.
IN_PLACE = {
    "add_rms_norm": lambda written, x: ops.add_rms_norm(x, written, ones(8), 1e-6),
    "add_rms_norm_fp8": lambda written, x: ops.add_rms_norm_fp8(x, written, ones(8), 1e-6),
    "rotary_embedding": lambda written, x: ops.rotary_embedding(written, None, positions(), x, 8),
    "rotary_embedding of keys": lambda written, x: ops.rotary_embedding(
        ones(2, 8), written, positions(), x, 8
    ),
    "add_rms_norm into out": lambda written, x: ops.add_rms_norm.out(
        x, ones(2, 8), ones(8), 1e-6, out=written
    ),
    "scatter_rows": lambda written, x: ops.scatter_rows(written, positions(), x),
}

# Each gives a result of floats, from one argument of 2 x 8.
WITH_RESULT = {
    "add_rms_norm": lambda x: ops.add_rms_norm(ones(2, 8), ones(2, 8), x[0], 1e-6),
    "add_rms_norm_fp4": lambda x: ops.add_rms_norm_fp4(x.repeat(1, 2), ones(2, 16), None, 1e-6)[1],
    "add_rms_norm_fp8": lambda x: ops.add_rms_norm_fp8(x, ones(2, 8), ones(8), 1e-6)[1],
    "all_reduce_add_rms_norm": lambda x: reduce(ops.all_reduce_add_rms_norm, x),
    "all_reduce_add_rms_norm_fp4": lambda x: reduce(ops.all_reduce_add_rms_norm_fp4, x.repeat(1, 2))[1],
    "all_reduce_add_rms_norm_fp8": lambda x: reduce(ops.all_reduce_add_rms_norm_fp8, x)[1],
    "find_tensor_scale": ops.find_tensor_scale,
    "gather_rows": lambda x: ops.gather_rows(x, positions()),
    "gelu_mul": ops.gelu_mul,
    "gelu_mul_fp4": lambda x: ops.gelu_mul_fp4(x.repeat(1, 4))[1],
    "gelu_mul_fp8": lambda x: ops.gelu_mul_fp8(x)[1],
    "layer_norm": lambda x: ops.layer_norm(ones(2, 8), ones(8), x[0], 1e-6),
    "layer_norm_fp4": lambda x: ops.layer_norm_fp4(x.repeat(1, 2), None, None, 1e-6)[1],
    "layer_norm_fp8": lambda x: ops.layer_norm_fp8(ones(2, 8), ones(8), x[0], 1e-6)[1],
    "linear": lambda x: ops.linear(x.half(), x.half()),
    "merge_attention": lambda x: ops.merge_attention(x[None], ones(1, 2), x[None], ones(1, 2))[0],
    "moe_activation": lambda x: ops.moe_activation(x, places()),
    "moe_activation_fp4": lambda x: ops.moe_activation_fp4(x.repeat(1, 4), places())[1],
    "moe_activation_fp8": lambda x: ops.moe_activation_fp8(x, places())[1],
    "moe_combine": lambda x: ops.moe_combine(x, places(), ones(2, 1)),
    "moe_scatter": lambda x: ops.moe_scatter(x, places(), positions().int()),
    "moe_scatter_fp4": lambda x: ops.moe_scatter_fp4(x.repeat(1, 2), places(), positions().int())[1],
    "moe_scatter_fp8": lambda x: ops.moe_scatter_fp8(x, places(), positions().int())[1],
    "paged_attention": lambda x: attend(ops.paged_attention, x),
    "paged_attention_with_log_sum_exp": lambda x: attend(ops.paged_attention_with_log_sum_exp, x)[1],
    "quantize_fp4": lambda x: ops.quantize_fp4(x.repeat(1, 2))[1],
    "quantize_fp8": lambda x: ops.quantize_fp8(x)[0],
    "rms_norm": lambda x: ops.rms_norm(x, ones(8), 1e-6),
    "rms_norm_fp4": lambda x: ops.rms_norm_fp4(x.repeat(1, 2), None, 1e-6)[1],
    "rms_norm_fp8": lambda x: ops.rms_norm_fp8(x, None, 1e-6)[1],
    "route_grouped": lambda x: ops.route_grouped(x, None, 2, 2, 1)[0],
    "sample_with_best": lambda x: ops.sample_with_best(x, 2, "raw")[1],
    "sample_with_log_probability": lambda x: ops.sample_with_log_probability(x, positions(), positions())[1],
    "silu_mul": ops.silu_mul,
    "silu_mul_fp4": lambda x: ops.silu_mul_fp4(x.repeat(1, 4))[1],
    "silu_mul_fp8": lambda x: ops.silu_mul_fp8(x, "group_column_major")[1],
    "softmax": ops.softmax,
    "softmax_fp4": lambda x: ops.softmax_fp4(x.repeat(1, 2))[1],
    "softmax_fp8": lambda x: ops.softmax_fp8(x)[1],
    "top_k": lambda x: ops.top_k(x, 2)[0],
    "topk_softmax": lambda x: ops.topk_softmax(x, 2)[0],
    "transpose": ops.transpose,
    "verify_draft_with_best": lambda x: ops.verify_draft_with_best(
        x[:, None], x[:, :0].int(), None, 2, "raw"
    )[2],
}


class Autograd(unittest.TestCase):
    def test_a_saved_tensor_that_is_written_fails_the_backward_pass(self):
        for name, write in IN_PLACE.items():
            with self.subTest(name):
                factor, saved = ones(2, 16).requires_grad_(), ones(2, 16)
                loss = (factor * saved).sum()
                write(saved[:, 8:], ones(2, 8))
                with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
                    loss.backward()

    def test_a_backward_pass_through_a_written_tensor_fails(self):
        for name, write in IN_PLACE.items():
            with self.subTest(name):
                x, written = ones(2, 8).requires_grad_(), ones(2, 16)
                write(written[:, 8:], x)
                with self.assertRaisesRegex(RuntimeError, f"warpwise::{name.split()[0]} has no gradient"):
                    (written.sum() + x.sum()).backward()

    def test_a_backward_pass_through_a_result_fails(self):
        x = ones(2, 8).requires_grad_()
        with self.assertRaisesRegex(RuntimeError, "warpwise::add_rms_norm has no gradient"):
            (WITH_RESULT["add_rms_norm"](x) + x).sum().backward()

    def test_every_result_of_floats_has_that_backward_pass(self):
        names = (each.partition("::") for each in torch._C._dispatch_get_all_op_names())
        registered = {name.removesuffix(".out") for space, _, name in names if space == "warpwise"}
        self.assertEqual(
            registered - set(WITH_RESULT),
            {
                "_refuse_gradient",
                "decode_layers",
                "moe_align",
                "rotary_embedding",
                "rotate_and_append",
                "sample",
                "scatter_rows",
                "top_k_indices",
                "verify_draft",
            },
        )
        for name, call in WITH_RESULT.items():
            with self.subTest(name), FakeTensorMode():
                self.assertEqual(call(ones(2, 8).requires_grad_()).grad_fn.operator_name, f"warpwise::{name}")

    def test_a_leaf_is_refused_before_it_is_written(self):
        leaf = ones(2, 8).requires_grad_()
        with self.assertRaisesRegex(RuntimeError, "leaf Variable"):
            IN_PLACE["add_rms_norm"](leaf, ones(2, 8))
        self.assertEqual(leaf.tolist(), [[1] * 8] * 2)

    def test_forward_mode_fails(self):
        with forward_ad.dual_level(), self.assertRaisesRegex(RuntimeError, "softmax has no gradient"):
            ops.softmax(forward_ad.make_dual(ones(2, 8), ones(2, 8)))

    def test_parameters_serve_a_forward_pass_in_every_mode(self):
        weight = torch.nn.Parameter(ones(8))

        def layer(x, residual):
            return ops.add_rms_norm(x, residual, weight, 0.0) + weight

        compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
        for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
            for call in (layer, compiled):
                with self.subTest(mode=mode.__name__, compiled=call is compiled), mode():
                    residual = ones(2, 8)
                    out = call(ones(2, 8), residual)
                    torch.testing.assert_close([out.cpu(), residual.cpu()], [torch.full((2, 8), 2.0)] * 2)
                    if mode is torch.enable_grad:
                        self.assertRaisesRegex(RuntimeError, "has no gradient", out.sum().backward)


class Dispatch(unittest.TestCase):
    def test_a_mode_sees_each_call_once_and_errors_pass_through_it(self):
        seen = []

        class Watching(TorchDispatchMode):
            def __torch_dispatch__(self, operator, types, arguments=(), named=None):
                seen.append(operator)
                return operator(*arguments, **(named or {}))

        x, residual, weight = ones(2, 8), ones(2, 8), ones(8)
        ops.add_rms_norm(x, residual, weight, 0.0)
        with Watching():
            ops.add_rms_norm(x, residual, weight, 0.0)
            self.assertEqual(seen, [ops.add_rms_norm.default])
            self.assertRaisesRegex(ValueError, "weight's shape", ops.add_rms_norm, x, residual, x, 0.0)
        self.assertEqual(residual.tolist(), [[3] * 8] * 2)

    def test_a_tensor_of_inference_mode_can_be_written_outside_it(self):
        with torch.inference_mode():
            residual = ones(2, 8)
        IN_PLACE["add_rms_norm"](residual, ones(2, 8))
        self.assertEqual(residual.tolist(), [[2] * 8] * 2)


class Overlap(unittest.TestCase):
    def test_a_written_tensor_that_overlaps_an_input_is_refused(self):
        for name, write in IN_PLACE.items():
            with self.subTest(name):
                memory = ones(3, 8)
                with self.assertRaisesRegex(RuntimeError, "overlap"):
                    write(memory[1:], memory[:2])
                self.assertEqual(memory.tolist(), [[1] * 8] * 3)

    def test_a_tensor_may_be_its_own_residual(self):
        x = ones(2, 8)
        IN_PLACE["add_rms_norm"](x, x)
        self.assertEqual(x.tolist(), [[2] * 8] * 2)


if __name__ == "__main__":
    unittest.main()
