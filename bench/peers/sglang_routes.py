"""SGLang as a peer of kernels.py, rest_of_step.py and sampling.py. It needs `sglang==1.0.1`."""
# mypy: disable-error-code="import-not-found"

import functools
from typing import Any

import torch
from kernel_cases import top_k_of
from moe_cases import BLOCK, EXPERTS, KEPT
from sampling_cases import Route
from sampling_checks import GROUPS, KEPT_EXPERTS, KEPT_GROUPS, ROUTER_SCALE
from sglang.kernels.ops.attention import deep_select
from sglang.kernels.ops.attention.dsv4.topk import plan_topk_v2, topk_transform_paged_v2
from sglang.kernels.ops.moe.moe_align import moe_align_block_size
from sglang.kernels.ops.moe.moe_finalize_fuse_shared import moe_finalize_fuse_shared
from sglang.kernels.ops.moe.moe_fused_gate import moe_fused_gate
from torch import Tensor

NAME = "sglang"


def require_f32_rows(logits: Tensor, alignment: int) -> None:
    if logits.dtype != torch.float32 or logits[0].nbytes % alignment:
        raise NotImplementedError


@functools.cache
def lengths_and_plan(rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """An engine plans once for all its layers, so the plan is made before the timing."""
    lengths = torch.full((rows,), columns, dtype=torch.int32, device="cuda")
    return lengths, plan_topk_v2(lengths)


def top_k_v2(k: int, trigger_at_entry: bool, logits: Tensor, _: Tensor) -> Tensor:
    require_f32_rows(logits, 16)
    lengths, plan = lengths_and_plan(*logits.shape)
    indices = lengths.new_empty(len(logits), k)
    topk_transform_paged_v2(logits, lengths, None, indices, 1, plan, trigger_at_entry=trigger_at_entry)
    return indices


def top_k_by_deep_select(k: int, logits: Tensor, _: Tensor) -> Tensor:
    require_f32_rows(logits, deep_select.get_input_stride_alignment_bytes())
    if 4 * k % deep_select.get_output_stride_alignment_bytes():
        raise NotImplementedError
    return deep_select.topk(logits, k)[1]


def top_k_routes(k: int) -> list[Route]:
    """They give the indices alone, in any order."""
    return [
        *(functools.partial(top_k_v2, k, trigger_at_entry) for trigger_at_entry in (False, True)),
        functools.partial(top_k_by_deep_select, k),
    ]


def route_grouped(logits: Tensor, bias: Tensor) -> Any:
    return moe_fused_gate(
        logits,
        bias,
        KEPT_EXPERTS,
        routed_scaling_factor=ROUTER_SCALE,
        apply_routed_scaling_factor_on_output=True,
        num_expert_group=GROUPS,
        topk_group=KEPT_GROUPS,
    )


def moe_align(experts: Tensor) -> tuple[Tensor, Tensor]:
    """SGLang has one more bucket, for the expert -1, and wants room for whole vectors."""
    count, buckets = experts.numel(), EXPERTS + 1
    rows = (count + min(count, buckets) * (BLOCK - 1) + 3) // 4 * 4
    assignments, block_experts, used, sums = (
        experts.new_empty(each) for each in (rows, -(-rows // BLOCK), 1, buckets + 1)
    )
    moe_align_block_size(experts, buckets, BLOCK, assignments, block_experts, used, sums, True)
    return assignments, block_experts


def moe_combine(overlaps: bool, rows: Tensor, places: Tensor, weights: Tensor, shared: Tensor) -> Any:
    return moe_finalize_fuse_shared(rows, places.flatten(), weights, shared, KEPT, enable_pdl=overlaps)


ROUTES = {
    "moe_align": [moe_align],
    "moe_combine": [functools.partial(moe_combine, overlaps) for overlaps in (False, True)],
    **{f"top_k_{k}": top_k_routes(k) for k in (50, 512, 2048)},
    "route_grouped": [route_grouped],
    "topk_softmax": [lambda x: moe_fused_gate(x, None, top_k_of(x), "softmax", renormalize=False)],
}
