"""The libraries of the ready operators: one for each set of template arguments in kernels/launchers.cuh."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence

from .._build import Library

FLOAT_TYPES = {"bfloat16": "__nv_bfloat16", "float16": "__half", "float32": "float"}
FP8_TYPES = {"float8_e4m3fn": "__nv_fp8_e4m3", "float8_e5m2": "__nv_fp8_e5m2"}
INDICES = ("std::int32_t", "std::int64_t")
MATRICES = ("matrix", "head_matrix")
SCALES = ("matrix<float>", "group_scales", "row_scales", "tensor_scale")
# A build ahead of time includes fp4, and fp8 with scales of one byte, only if it is asked for these types.
FP4_TYPE, BYTE_SCALE_TYPE = "float4_e2m1fn_x2", "float8_e8m0fnu"


def ready_library(launcher: str, parameters: Sequence[str], architecture: int) -> Library:
    instance = f"{launcher}<{', '.join(parameters)}>"
    source = f"#include <torch/kernels/launchers.cuh>\nWARPWISE_EXPORT_LAUNCHER({instance})\n"
    return Library(instance, source, architecture)


def _launcher_of(operator: str) -> str:
    """One launcher serves an operator for fp8 and its twin for fp4, and some other pairs."""
    operator = {"top_k_indices": "top_k", "verify_draft": "sample"}.get(operator, operator)
    return re.sub("_fp[48]$", "" if operator.startswith("quantize") else "_quantized", operator)


def _choices(element: str, types: Collection[str]) -> dict[str, list[Sequence[str]]]:
    """For each operator, the choices for its launcher's template arguments, given its input's type."""
    own, wider = [element], list(dict.fromkeys([element, "float"]))
    weights = ["void", *wider]
    half = [] if element == "float" else own
    fp8 = [FP8_TYPES[each] for each in types if each in FP8_TYPES]
    fp4 = ["e2m1x2"] if FP4_TYPE in types else []
    byte_scales = ["mx_scales", "packed_group_scales"] if BYTE_SCALE_TYPE in types else []
    # For each that quantises: its kinds of scales of f32, and its choices after the scales.
    quantizing: dict[str, tuple[Sequence[str], list[Sequence[str]]]] = {
        "quantize": (SCALES, [own]),
        "rms_norm": (SCALES, [own, weights]),
        "add_rms_norm": (SCALES, [own, wider, weights]),
        "layer_norm": (SCALES, [own, weights]),
        "softmax": (SCALES, [own]),
        "silu_mul": (SCALES, [own]),
        "gelu_mul": (SCALES, [own]),
        "all_reduce_add_rms_norm": (["float_scales"], [own, wider, wider]),
        "moe_scatter": (["float_scales"], [own]),
        "moe_activation": (["float_scales"], [own]),
    }
    return {
        **{
            f"{name}_fp8": [fp8, [*scales, *byte_scales], *rest]
            for name, (scales, rest) in quantizing.items()
        },
        **{
            f"{name}_fp4": [fp4, ["nvfp4_scales", "mx_scales"], *rest]
            for name, (_, rest) in quantizing.items()
        },
        "rms_norm": [MATRICES, own, weights],
        "add_rms_norm": [own, wider, weights],
        "layer_norm": [MATRICES, own, weights],
        "softmax": [own],
        "silu_mul": [own],
        "gelu_mul": [own],
        "find_tensor_scale": [own, fp8],
        "all_reduce_add_rms_norm": [own, wider, wider],
        "rotary_embedding": [own, INDICES, wider, weights],
        "linear": [half, own + fp8],
        "rotate_and_append": [half, own + fp8, wider, wider],
        "paged_attention": [half, own + fp8],
        "merge_attention": [own],
        "decode_layers": [half, own + fp8],
        "topk_softmax": [own],
        "route_grouped": [own, list(FLOAT_TYPES.values())],
        "moe_align": [INDICES],
        "moe_scatter": [own],
        "moe_activation": [own],
        "moe_combine": [own],
        "top_k": [own],
        "top_k_indices": [own],
        "sample": [own, ["sampling_kernels::plain", "sampling_kernels::general"]],
        "verify_draft": [own, ["sampling_kernels::general"]],
        "transpose": [["std::uint8_t", "std::int16_t", "std::int32_t"]],
        "gather_rows": [INDICES],
        "scatter_rows": [INDICES],
    }


def ready_libraries(
    types: Collection[str], operators: Collection[str] | None, architecture: int
) -> Iterator[Library]:
    """All that the operators can ask for with inputs of those types. Some may come twice."""
    wanted = None if operators is None else {each.partition("_with_")[0] for each in operators}
    known = _choices("", [])
    if unknown := (wanted or set()) - set(known):
        raise ValueError(f"there is no operator {', '.join(sorted(unknown))}; there are: {', '.join(known)}")
    for element in (FLOAT_TYPES[each] for each in types if each in FLOAT_TYPES):
        for operator, choices in _choices(element, types).items():
            if wanted is None or operator in wanted:
                yield from (
                    ready_library(_launcher_of(operator), each, architecture)
                    for each in itertools.product(*choices)
                )
