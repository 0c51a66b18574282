"""A wrong argument raises an error that names it.

Nothing is launched, so this builds no kernel. It runs on a GPU or under warpwise-check.
"""

import unittest

import torch
from references import ops


def new(*shape, dtype=torch.bfloat16):
    return torch.zeros(shape, device="cuda", dtype=dtype)


def right_arguments():
    """For each operator, a right value for each of its tensors and each argument that has no default."""
    x, vector, indices, floats = new(4, 8), new(8), new(4, dtype=torch.int64), new(4, dtype=torch.float32)
    norm = {"x": x, "weight": vector, "epsilon": 1e-6}
    summing, scaled = {**norm, "residual": new(4, 8)}, {"scales": "tensor", "scale": floats[:1]}
    workspace = new(64, dtype=torch.uint8)
    reducing = {**summing, "workspace": workspace, "peers": [workspace.data_ptr(), 16], "rank": 0}
    drawing = {
        "logits": x,
        "seeds": indices,
        "offsets": indices,
        "top_ks": indices,
        "allowed": indices.int()[:, None],
    }
    drawing |= dict.fromkeys(("temperatures", "top_ps", "min_ps"), floats)
    drawing |= {f"{each}_penalties": floats for each in ("repetition", "frequency", "presence")}
    drawing |= {"requests": indices, "counts": x.int(), "in_prompt": indices.int()[:, None]}
    drawing |= {"bias_tokens": x.long(), "bias_values": x.float(), "bias_lengths": indices}
    verifying = {**drawing, "logits": new(4, 3, 8), "allowed": new(4, 3, 1, dtype=torch.int32)}
    verifying |= {"drafts": new(4, 2, dtype=torch.int32), "draft_probabilities": new(4, 2, 8).float()}
    reporting = {"n": 2, "stage": "raw"}
    turning = {"queries": x, "keys": new(4, 8), "positions": indices, "table": new(3, 8), "head_size": 8}
    heads, of_heads = new(2, 4, 64), new(2, 4, dtype=torch.float32)
    cache = {name: new(5, 3, 2, 64, dtype=torch.float8_e4m3fn) for name in ("key_cache", "value_cache")}
    cache |= {"queries": heads, "key_scale": floats[:1], "value_scale": floats[:1]}
    appending = {
        **cache,
        "keys": new(2, 2, 64),
        "values": new(2, 2, 64),
        "slots": indices[:2],
        "positions": indices[:2],
    }
    appending |= {"table": new(3, 64), "query_weight": new(64), "key_weight": new(64)}
    attending = {**cache, "page_table": indices.view(2, 2), "lengths": indices[:2]}
    multiplying = {"x": x, "weight": new(4, 8, dtype=torch.float8_e4m3fn), "scales": floats, "bias": new(4)}
    layers = {"x": new(2, 64), "page_table": indices.view(2, 2), "lengths": indices[:2]}
    layers |= {name: new(2, 5, 3, 1, 64) for name in ("key_cache", "value_cache")}
    layers |= {f"{name}_norm": new(2, 64) for name in ("attention", "mlp", "query", "key")}
    for name, channels in (("qkv", 192), ("output", 64), ("gate_and_up", 128), ("down", 64)):
        layers[name] = new(2, channels, 64, dtype=torch.float8_e4m3fn)
        layers[f"{name}_bias"] = new(2, channels)
        layers[f"{name}_scales"] = new(2, channels, dtype=torch.float32)
    wide, places, padding = new(4, 64), new(4, 2, dtype=torch.int32), new(4, dtype=torch.bool)
    in_fp4 = {"x": wide, "global_scale": floats[:1]}
    norm_in_fp4 = {**in_fp4, "weight": new(64), "epsilon": 1e-6}
    scattering = {"x": wide, "places": places, "assignments": new(128, dtype=torch.int32)}
    listed = {"x": new(128, 64), "places": places, "counts": None}
    return {
        **dict.fromkeys(("quantize_fp4", "softmax_fp4", "silu_mul_fp4", "gelu_mul_fp4"), in_fp4),
        "rms_norm_fp4": norm_in_fp4,
        "add_rms_norm_fp4": {**norm_in_fp4, "residual": new(4, 64)},
        "all_reduce_add_rms_norm_fp4": {**reducing, **norm_in_fp4, "residual": new(4, 64)},
        "layer_norm_fp4": {**norm_in_fp4, "bias": new(64)},
        "moe_align": {"experts": places, "expert_count": 3, "block_size": 4},
        "moe_scatter": scattering,
        "moe_scatter_fp8": {**scattering, **scaled},
        "moe_scatter_fp4": {**in_fp4, **scattering},
        "moe_activation": listed,
        "moe_activation_fp8": {"x": new(4, 3, 8), "places": None, "counts": indices, **scaled},
        "moe_activation_fp4": {**in_fp4, **listed},
        "moe_combine": {
            "x": new(9, 8),
            "places": places,
            "weights": places.float(),
            "shared": x,
            "shared_weights": floats,
        },
        "decode_layers": {**layers, "table": new(3, 64, dtype=torch.float32)},
        "linear": {**multiplying, "residual": new(4, 4), "norm_weight": vector},
        "rotate_and_append": appending,
        **dict.fromkeys(("paged_attention", "paged_attention_with_log_sum_exp"), attending),
        "merge_attention": {
            "first": heads,
            "first_log_sum_exp": of_heads,
            "second": heads,
            "second_log_sum_exp": of_heads,
        },
        "rms_norm": norm,
        "add_rms_norm": summing,
        "all_reduce_add_rms_norm": reducing,
        "all_reduce_add_rms_norm_fp8": {**reducing, **scaled},
        "layer_norm": {**norm, "bias": vector},
        "layer_norm_fp8": {**norm, "bias": vector, **scaled},
        **dict.fromkeys(("softmax", "silu_mul", "gelu_mul", "find_tensor_scale", "transpose"), {"x": x}),
        **dict.fromkeys(("quantize_fp8", "softmax_fp8", "silu_mul_fp8", "gelu_mul_fp8"), {"x": x, **scaled}),
        "rms_norm_fp8": {**norm, **scaled},
        "add_rms_norm_fp8": {**summing, **scaled},
        "rotary_embedding": {**turning, "query_weight": vector, "key_weight": vector},
        "topk_softmax": {"logits": x, "k": 2, "is_padding": padding},
        "route_grouped": {
            "logits": x,
            "bias": vector,
            "k": 2,
            "groups": 2,
            "kept_groups": 1,
            "is_padding": padding,
        },
        "top_k": {"logits": x, "k": 2, "lengths": indices},
        **dict.fromkeys(("sample", "sample_with_log_probability"), drawing),
        "sample_with_best": {**drawing, **reporting},
        "verify_draft": verifying,
        "verify_draft_with_best": {**verifying, **reporting},
        "top_k_indices": {"logits": x, "k": 2, "lengths": indices, "page_table": places, "page_size": 4},
        "gather_rows": {"pool": x, "indices": indices},
        "scatter_rows": {"pool": x, "indices": indices, "rows": new(4, 8)},
    }


def with_computed_scales(arguments):
    """The same arguments, with the default kind of scales for a result in fp8."""
    return {
        name: value
        for name, value in arguments.items()
        if name not in ("scales", "scale") or "scale" not in arguments
    }


def each_tensor():
    for operator, arguments in right_arguments().items():
        for name, value in arguments.items():
            if isinstance(value, torch.Tensor):
                yield getattr(ops, operator), arguments, name, value


class WrongArguments(unittest.TestCase):
    def expect(self, error, message, operator, arguments):
        for mode in (torch.enable_grad, torch.inference_mode):
            with (
                self.subTest(operator=str(operator), message=message),
                mode(),
                self.assertRaisesRegex(error, message),
            ):
                operator(**arguments)

    def test_every_tensor_of_every_operator_is_tried(self):
        names = (each.partition("::") for each in torch._C._dispatch_get_all_op_names())
        public = {
            name for space, _, name in names if space == "warpwise" and name[0] != "_" and "." not in name
        }
        self.assertEqual(public, set(right_arguments()))
        for operator, arguments in right_arguments().items():
            parameters = getattr(ops, operator).default._schema.arguments
            self.assertLessEqual(
                {each.name for each in parameters if "Tensor" in str(each.type)}, set(arguments)
            )

    def test_a_wrong_device(self):
        for operator, arguments, name, value in each_tensor():
            self.expect(ValueError, f"{name} is on cpu", operator, {**arguments, name: value.cpu()})

    def test_a_wrong_type(self):
        for operator, arguments, name, value in each_tensor():
            # A pool may have any type.
            if name != "pool":
                self.expect(
                    TypeError, rf"\b{name} (must be|is)", operator, {**arguments, name: value.double()}
                )

    def test_a_wrong_shape(self):
        for operator, arguments, name, value in each_tensor():
            wrong = value[0, 0] if name in ("x", "logits") else new(3, 5, 7, dtype=value.dtype)
            if name == "first" or (name in ("queries", "down", "output", "qkv") and "key_cache" in arguments):
                wrong = value[0]
            # The positions decide which dimensions of the queries are tokens.
            self.expect(ValueError, rf"\b{name}\b", operator, {**arguments, name: wrong})

    def test_a_wrong_tensor_for_a_result(self):
        for operator, arguments in right_arguments().items():
            if not hasattr(getattr(ops, operator), "out"):
                continue
            arguments = with_computed_scales(arguments)
            into = getattr(ops, operator).out
            on_meta = {
                name: each.to("meta") if isinstance(each, torch.Tensor) else each
                for name, each in arguments.items()
            }
            results = getattr(ops, operator)(**on_meta)
            names = [each.name for each in into._schema.arguments if each.kwarg_only]
            shaped = zip(names, results if len(names) > 1 else [results], strict=True)
            right = arguments | {name: torch.empty_like(each, device="cuda") for name, each in shaped}
            for name in names:
                self.expect(ValueError, f"{name} is on cpu", into, {**right, name: right[name].cpu()})
                self.expect(
                    TypeError,
                    f"{name} must be",
                    into,
                    {**right, name: torch.empty_like(right[name], dtype=torch.double)},
                )
                self.expect(ValueError, f"the {name}'s? shape", into, {**right, name: right[name][None]})

    def test_other_mistakes(self):
        x, indices = new(4, 8), new(4, dtype=torch.int64)
        right = right_arguments()
        for error, message, operator, changes in [
            (TypeError, "bias must be bfloat16, not float32", "layer_norm", {"bias": x[0].float()}),
            (ValueError, "residual is written in place", "add_rms_norm", {"residual": new(8, 4).t()}),
            (ValueError, "one_plus needs a weight", "rms_norm", {"weight": None, "one_plus": True}),
            (ValueError, "2 to 8 workspaces, not 1", "all_reduce_add_rms_norm", {"peers": [16]}),
            (ValueError, "2 to 8 workspaces, not 9", "all_reduce_add_rms_norm_fp8", {"peers": [16] * 9}),
            (ValueError, "rank is 2", "all_reduce_add_rms_norm", {"rank": 2}),
            (ValueError, "not the address of workspace", "all_reduce_add_rms_norm", {"rank": 1}),
            (ValueError, "timeout must be", "all_reduce_add_rms_norm", {"timeout": float("nan")}),
            (ValueError, "two halves", "silu_mul", {"x": x[:, :7]}),
            (ValueError, "approximate is 'fast'", "gelu_mul", {"approximate": "fast"}),
            (ValueError, "scales is 'block'", "quantize_fp8", {"scales": "block", "scale": None}),
            (ValueError, "scale goes with", "silu_mul_fp8", {"scale": None}),
            (TypeError, "dtype must be", "quantize_fp8", {"dtype": torch.int8}),
            (TypeError, "index_dtype must be int32 or int64", "top_k", {"index_dtype": torch.int8}),
            (ValueError, "queries' shape", "rotary_embedding", {"queries": new(4, 12)}),
            (ValueError, "pairing is 'odd'", "rotary_embedding", {"pairing": "odd"}),
            (TypeError, "seeds must be int64", "sample", {"seeds": indices.int()}),
            (ValueError, "seeds and offsets go together", "sample", {"offsets": None}),
            (ValueError, "order is 'tgi', not 'transformers', 'vllm' or", "sample", {"order": "tgi"}),
            (ValueError, "bias_tokens and bias_values go together", "sample", {"bias_values": None}),
            (ValueError, "stage is 'final'", "sample_with_best", {"stage": "final"}),
            (ValueError, "n is 9", "sample_with_best", {"n": 9}),
            (ValueError, "drafts' shape", "verify_draft", {"drafts": new(4, 3, dtype=torch.int32)}),
            (ValueError, "page_size is 0", "top_k_indices", {"page_size": 0}),
            (ValueError, "gate is 'relu'", "linear", {"gate": "relu"}),
            (ValueError, "scales go with a weight of fp8", "linear", {"scales": None}),
            (ValueError, "two halves of rows", "linear", {"weight": x[:3], "gate": "silu"}),
            (
                ValueError,
                "key_cache needs contiguous heads",
                "paged_attention",
                {"key_cache": new(5, 3, 64, 2).mT},
            ),
            (
                ValueError,
                "key_scale goes only with",
                "paged_attention",
                dict.fromkeys(("key_cache", "value_cache"), new(5, 3, 2, 64)),
            ),
            (ValueError, "queries is written in place", "rotate_and_append", {"queries": new(2, 64, 4).mT}),
            (ValueError, "down_scales go with weights of fp8", "decode_layers", {"down_scales": None}),
            (
                ValueError,
                "value_cache needs .* evenly spaced pages",
                "decode_layers",
                {"value_cache": new(2, 6, 3, 1, 64)[:, :5]},
            ),
            (ValueError, "k is 17", "topk_softmax", {"k": 17}),
            (TypeError, "rows must be float32", "scatter_rows", {"pool": x.float()}),
        ]:
            self.expect(error, message, getattr(ops, operator), right[operator] | changes)

    def test_column_major_scales_of_the_caller_must_be_column_major(self):
        results = {
            "out": new(4, 256, dtype=torch.float8_e4m3fn),
            "out_scales": new(4, 2, dtype=torch.float32),
        }
        arguments = {"x": new(4, 256), "scales": "group_column_major", **results}
        self.expect(ValueError, "out_scales must be column-major", ops.quantize_fp8.out, arguments)


if __name__ == "__main__":
    unittest.main()
