"""The libraries of the ready operators: one for each set of template arguments in kernels/launchers.cuh."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from .._build import Library

FLOAT_TYPES = {"bfloat16": "__nv_bfloat16", "float16": "__half", "float32": "float"}
FP8_TYPES = {"float8_e4m3fn": "__nv_fp8_e4m3", "float8_e5m2": "__nv_fp8_e5m2"}
INDICES = ("std::int32_t", "std::int64_t")
MATRICES = ("matrix", "head_matrix")
SCALES = ("matrix<float>", "group_scales", "row_scales", "tensor_scale")


def ready_library(launcher: str, parameters: Sequence[str], architecture: int) -> Library:
    instance = f"{launcher}<{', '.join(parameters)}>"
    source = f"#include <torch/kernels/launchers.cuh>\nWARPWISE_EXPORT_LAUNCHER({instance})\n"
    return Library(instance, source, architecture)


def _choices(element: str, fp8: list[str]) -> dict[str, list[Sequence[str]]]:
    """For each launcher, the choices for each of its template arguments, given the type of its input."""
    own, wider = [element], list(dict.fromkeys([element, "float"]))
    weights = ["void", *wider]
    half = [] if element == "float" else own
    return {
        "rms_norm": [MATRICES, own, weights],
        "add_rms_norm": [own, wider, weights],
        "layer_norm": [MATRICES, own, weights],
        "softmax": [own],
        "silu_mul": [own],
        "gelu_mul": [own],
        "find_tensor_scale": [own, fp8],
        "quantize_fp8": [fp8, SCALES, own],
        "rms_norm_fp8": [fp8, SCALES, own, weights],
        "add_rms_norm_fp8": [fp8, SCALES, own, wider, weights],
        "all_reduce_add_rms_norm": [own, wider, wider],
        "all_reduce_add_rms_norm_fp8": [fp8, own, wider, wider],
        "silu_mul_fp8": [fp8, SCALES, own],
        "gelu_mul_fp8": [fp8, SCALES, own],
        "rotary_embedding": [own, INDICES, wider, weights],
        "linear": [half, own + fp8],
        "rotate_and_append": [half, own + fp8, wider, wider],
        "paged_attention": [half, own + fp8],
        "merge_attention": [own],
        "decode_layers": [half, own + fp8],
        "topk_softmax": [own],
        "route_grouped": [own, list(FLOAT_TYPES.values())],
        "top_k": [own],
        "sample": [own],
        "transpose": [["std::uint8_t", "std::int16_t", "std::int32_t"]],
        "gather_rows": [INDICES],
        "scatter_rows": [INDICES],
    }


def ready_libraries(
    types: Collection[str], operators: Collection[str] | None, architecture: int
) -> Iterator[Library]:
    """All that the operators can ask for with inputs of those types. Some may come twice."""
    wanted = None if operators is None else {each.partition("_with_log_")[0] for each in operators}
    known = _choices("", [])
    if unknown := (wanted or set()) - set(known):
        raise ValueError(f"there is no operator {', '.join(sorted(unknown))}; there are: {', '.join(known)}")
    fp8 = [FP8_TYPES[each] for each in types if each in FP8_TYPES]
    for element in (FLOAT_TYPES[each] for each in types if each in FLOAT_TYPES):
        for launcher, choices in _choices(element, fp8).items():
            if wanted is None or launcher in wanted:
                yield from (
                    ready_library(launcher, each, architecture) for each in itertools.product(*choices)
                )
