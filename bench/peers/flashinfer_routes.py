"""FlashInfer as a peer of the benchmarks in Python. It needs `pip install flashinfer-python==0.7.8`."""
# mypy: disable-error-code="import-not-found"

import functools
import os
import random
from collections.abc import Callable
from typing import Any

import flashinfer
import torch
from flashinfer import cake_sampling, norm, sampling
from flashinfer.fused_moe import fused_topk_deepseek
from flashinfer.topk import topk_clusters_exact
from kernel_cases import EPSILON
from sampling_cases import Route
from sampling_checks import GROUPS, KEPT_EXPERTS, KEPT_GROUPS, ROUTER_SCALE
from torch import Tensor

NAME = "flashinfer"
TOP_K, TOP_P = 50, 0.9


def top_k_by(algorithm: str, k: int, logits: Tensor, _: Tensor) -> Any:
    os.environ["FLASHINFER_TOPK_ALGO"] = algorithm
    try:
        return flashinfer.top_k(logits, k)
    finally:
        del os.environ["FLASHINFER_TOPK_ALGO"]


def top_k_by_clusters(logits: Tensor, k: int, **options: Any) -> Any:
    """FlashInfer picks this kernel only on Blackwell, but it runs on Hopper. It faults on unaligned rows."""
    if logits.shape[-1] % 4:
        raise NotImplementedError
    return topk_clusters_exact(logits, k, pdl=True, **options)


def top_k_routes(k: int) -> list[Route]:
    """Each of its algorithms, of which its default picks one. None of them sorts."""
    return [
        *(functools.partial(top_k_by, algorithm, k) for algorithm in ("cub", "filtered", "multi_cta")),
        lambda logits, _: top_k_by_clusters(logits, k)[0],
    ]


def drawing(sampler: Callable[..., Tensor], *filters: float, deterministic: bool = False) -> Route:
    """A seed from the host costs nothing in a graph, and each captured call gets its own."""
    return lambda x, _: sampler(
        x, *filters, deterministic=deterministic, seed=random.getrandbits(62), offset=0
    )


def draw_by_cake(probabilities: Tensor, _: Tensor) -> Tensor:
    return cake_sampling.top_k_top_p_sampling_from_probs(
        probabilities, TOP_K, TOP_P, philox_seed=random.getrandbits(62), philox_offset=0
    )


def draw_after_cluster_top_k(logits: Tensor, seeds: Tensor) -> Tensor:
    columns, values = top_k_by_clusters(logits, TOP_K, output_values=True, out_dtype=torch.int64)
    place = drawing(sampling.top_p_sampling_from_probs, TOP_P)(sampling.softmax(values), seeds)
    return columns.gather(-1, place.long()[:, None])[:, 0]


def after_softmax(route: Route) -> list[Route]:
    """With its own softmax, and with ours, so that its sampler does not lose for a slow softmax."""
    return [
        lambda logits, seeds: route(sampling.softmax(logits), seeds),
        lambda logits, seeds: route(torch.ops.warpwise.softmax(logits.float(), 1.0), seeds),
    ]


def route_grouped(logits: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    weights = logits.new_empty(len(logits), KEPT_EXPERTS)
    experts = torch.empty_like(weights, dtype=torch.int32)
    fused_topk_deepseek(logits, bias, GROUPS, KEPT_GROUPS, KEPT_EXPERTS, ROUTER_SCALE, weights, experts)
    return weights, experts


@functools.cache
def unit_scale() -> Tensor:
    return torch.ones(1, device="cuda")


def norm_with_static_scale(x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    values = torch.empty_like(x, dtype=torch.float8_e4m3fn)
    norm.fused_add_rmsnorm_quant(values, x, residual, weight, unit_scale(), EPSILON)
    return values


def norm_with_group_scales(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = x.shape
    values = torch.empty_like(x, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(columns // 128, rows + -rows % 4, dtype=torch.float32)
    norm.fused_add_rmsnorm_fp8_block_quant(values, scales, torch.empty_like(x), x, residual, weight, EPSILON)
    return values, scales.T[:rows]


@functools.lru_cache(maxsize=1)
def planned_attention(uses_tensor_cores: bool, table: Tensor, heads: int, cache_shape: torch.Size) -> Any:
    """An engine plans once for all its layers, so the plan is made before the timing. Every page is full."""
    (requests, pages), (_, page_size, cache_heads, head_size) = table.shape, cache_shape
    workspace = torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace, use_tensor_cores=uses_tensor_cores)
    starts = torch.arange(requests + 1, dtype=torch.int32, device="cuda") * pages
    wrapper.plan(
        starts,
        table.flatten(),
        table.new_full((requests,), page_size),
        heads,
        cache_heads,
        head_size,
        page_size,
        q_data_type=torch.bfloat16,
    )
    return wrapper


def paged_attention(
    uses_tensor_cores: bool, queries: Tensor, keys: Tensor, values: Tensor, table: Tensor, _: Tensor
) -> Any:
    wrapper = planned_attention(uses_tensor_cores, table, queries.shape[1], keys.shape)
    return wrapper.run(queries, (keys, values))


def verify_draft(
    softmax: Callable[[Tensor], Tensor], logits: Tensor, drafts: Tensor, _: Tensor, *of_drafter: Tensor
) -> Any:
    odds = softmax(logits.flatten(0, 1)).view_as(logits)
    seed = random.getrandbits(62)
    return sampling.chain_speculative_sampling(
        of_drafter[0], drafts, odds, deterministic=False, seed=seed, offset=0
    )[0]


ROUTES_FROM_PROBABILITIES = {
    "sample_top_k_top_p": [draw_by_cake],
    "sample_top_p": [drawing(sampling.top_p_sampling_from_probs, TOP_P)],
}
ROUTES = {
    **{f"top_k_{k}": top_k_routes(k) for k in (50, 512, 2048)},
    "sample_top_k_top_p": [
        *after_softmax(draw_by_cake),
        drawing(sampling.top_k_top_p_sampling_from_logits, TOP_K, TOP_P),
        # This mode sorts inside its top-k kernel, which saves a launch.
        drawing(sampling.top_k_top_p_sampling_from_logits, TOP_K, TOP_P, deterministic=True),
        draw_after_cluster_top_k,
    ],
    "sample_top_p": after_softmax(drawing(sampling.top_p_sampling_from_probs, TOP_P)),
    "sample": [drawing(sampling.sampling_from_logits), *after_softmax(drawing(sampling.sampling_from_probs))],
    "route_grouped": [route_grouped],
    "add_rms_norm_fp8": [norm_with_static_scale, norm_with_group_scales],
    "paged_attention": [functools.partial(paged_attention, each) for each in (False, True)],
    "verify_draft": [
        functools.partial(verify_draft, each) for each in (sampling.softmax, torch.ops.warpwise.softmax)
    ],
    "silu_mul": [flashinfer.silu_and_mul],
}
