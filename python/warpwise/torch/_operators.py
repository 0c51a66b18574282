"""The ready operators' schemas. Each function gives its results' shapes, for torch.compile to trace with.

The rules for their arguments are in binding/, where a real call checks them.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, dtype

from ._binding import define
from ._quantized import in_fp4, in_fp8, twin_of
from ._sampling import REPORTED, for_each_row, reported, with_sampling_settings

Function = TypeVar("Function", bound=Callable[..., Any])
QUANTIZED = "Tensor(y!) out, Tensor(z!)? out_scales=None"
ATTENDED = "Tensor(y!) out, Tensor(z!) log_sum_exp"


def operator(
    into: str | None = "Tensor(y!) out", writes: Sequence[str] = (), is_random: bool = False
) -> Callable[[Function], Function]:
    """`into` is the parameters by which the `out` overload takes the caller's tensors for the results."""

    def register(fake: Function) -> Function:
        # PyTorch's stable ABI cannot pass a SymInt.
        schema = torch.library.infer_schema(fake, mutates_args=writes).replace("SymInt", "int")
        tags = [torch.Tag.nondeterministic_seeded] if is_random else []
        define("warpwise", fake.__name__, "", schema, fake, tags=tags)
        if into is not None:
            with_results = f"{schema.partition(') ->')[0]}, *, {into}) -> ()"
            define(
                "warpwise", fake.__name__, "out", with_results, tags=tags, given_results=into.count("Tensor")
            )
        return fake

    return register


def quantized_twins(writes: Sequence[str] = ()) -> Callable[[Function], Function]:
    """Defines the operators of that name with `_fp8` and `_fp4` after it."""

    def register(plain: Function) -> Function:
        for suffix, quantize in (("fp8", in_fp8), ("fp4", in_fp4)):
            operator(QUANTIZED, writes)(twin_of(f"{plain.__name__}_{suffix}", plain, quantize))
        return plain

    return register


def halved(x: Tensor) -> tuple[int, ...]:
    return (*x.shape[:-1], x.shape[-1] // 2)


def chosen(logits: Tensor, k: int, weight_type: dtype, index_dtype: dtype | None) -> tuple[Tensor, Tensor]:
    shape = (*logits.shape[:-1], k)
    return logits.new_empty(shape, dtype=weight_type), logits.new_empty(
        shape, dtype=index_dtype or torch.int32
    )


@quantized_twins()
@operator()
def rms_norm(x: Tensor, weight: Tensor | None, epsilon: float, one_plus: bool = False) -> Tensor:
    return x.new_empty(x.shape)


@quantized_twins(writes=["residual"])
@operator(writes=["residual"])
def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor | None, epsilon: float, one_plus: bool = False
) -> Tensor:
    return x.new_empty(x.shape)


@quantized_twins()
@operator()
def layer_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    return x.new_empty(x.shape)


@quantized_twins()
@operator()
def softmax(x: Tensor, temperature: float = 1.0) -> Tensor:
    return x.new_empty(x.shape)


@quantized_twins()
@operator()
def silu_mul(x: Tensor) -> Tensor:
    return x.new_empty(halved(x))


@quantized_twins()
@operator()
def gelu_mul(x: Tensor, approximate: str = "none") -> Tensor:
    return x.new_empty(halved(x))


@quantized_twins()
def quantize(x: Tensor) -> Tensor:
    return x


@operator()
def find_tensor_scale(x: Tensor, power_of_two: bool = False, dtype: dtype | None = None) -> Tensor:
    return x.new_empty(1, dtype=torch.float32)


@quantized_twins(writes=["residual", "workspace"])
@operator(writes=["residual", "workspace"])
def all_reduce_add_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None,
    epsilon: float,
    workspace: Tensor,
    peers: Sequence[int],
    rank: int,
    one_plus: bool = False,
    timeout: float = 60.0,
    most_blocks: int = 0,
) -> Tensor:
    return x.new_empty(x.shape)


@operator(None, writes=["queries", "keys"])
def rotary_embedding(
    queries: Tensor,
    keys: Tensor | None,
    positions: Tensor,
    table: Tensor,
    head_size: int,
    pairing: str = "halves",
    query_weight: Tensor | None = None,
    key_weight: Tensor | None = None,
    epsilon: float = 1e-6,
    one_plus: bool = False,
) -> None:
    pass


@operator()
def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    norm_weight: Tensor | None = None,
    epsilon: float = 1e-6,
    gate: str = "none",
    scales: Tensor | None = None,
    constant: bool = False,
) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0] // (1 if gate == "none" else 2)))


@operator(None, writes=["queries", "key_cache", "value_cache"])
def rotate_and_append(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slots: Tensor,
    positions: Tensor,
    table: Tensor,
    pairing: str = "halves",
    query_weight: Tensor | None = None,
    key_weight: Tensor | None = None,
    epsilon: float = 1e-6,
    one_plus: bool = False,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    constant: bool = False,
) -> None:
    pass


def attended(like: Tensor) -> tuple[Tensor, Tensor]:
    return like.new_empty(like.shape), like.new_empty(like.shape[:-1], dtype=torch.float32)


@operator()
def paged_attention(
    queries: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    page_table: Tensor,
    lengths: Tensor,
    scale: float | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    constant: bool = False,
) -> Tensor:
    return queries.new_empty(queries.shape)


@operator(ATTENDED)
def paged_attention_with_log_sum_exp(
    queries: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    page_table: Tensor,
    lengths: Tensor,
    scale: float | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    constant: bool = False,
) -> tuple[Tensor, Tensor]:
    return attended(queries)


@operator(ATTENDED)
def merge_attention(
    first: Tensor, first_log_sum_exp: Tensor, second: Tensor, second_log_sum_exp: Tensor
) -> tuple[Tensor, Tensor]:
    return attended(first)


@operator(None, writes=["x", "key_cache", "value_cache"])
def decode_layers(
    x: Tensor,
    qkv: Tensor,
    output: Tensor,
    gate_and_up: Tensor,
    down: Tensor,
    attention_norm: Tensor,
    mlp_norm: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    page_table: Tensor,
    lengths: Tensor,
    table: Tensor,
    epsilon: float = 1e-6,
    query_norm: Tensor | None = None,
    key_norm: Tensor | None = None,
    gate: str = "silu",
    qkv_bias: Tensor | None = None,
    output_bias: Tensor | None = None,
    gate_and_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    qkv_scales: Tensor | None = None,
    output_scales: Tensor | None = None,
    gate_and_up_scales: Tensor | None = None,
    down_scales: Tensor | None = None,
) -> None:
    pass


@operator("Tensor(y!) weights, Tensor(z!) experts")
def topk_softmax(
    logits: Tensor,
    k: int,
    renormalize: bool = False,
    index_dtype: dtype | None = None,
    is_padding: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return chosen(logits, k, torch.float32, index_dtype)


@operator("Tensor(y!) weights, Tensor(z!) experts")
def route_grouped(
    logits: Tensor,
    bias: Tensor | None,
    k: int,
    groups: int,
    kept_groups: int,
    renormalize: bool = False,
    scale: float = 1.0,
    index_dtype: dtype | None = None,
    is_padding: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return chosen(logits, k, torch.float32, index_dtype)


@operator("Tensor(w!) places, Tensor(x!) assignments, Tensor(y!) block_experts, Tensor(z!) starts")
def moe_align(
    experts: Tensor, expert_count: int, block_size: int, first_expert: int = 0
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    count = experts.numel()
    blocks = (count + torch.sym_min(count, expert_count) * (block_size - 1)) // block_size
    places, assignments, block_experts, starts = (
        experts.new_empty(each, dtype=torch.int32)
        for each in (experts.shape, blocks * block_size, blocks, expert_count + 1)
    )
    return places, assignments, block_experts, starts


@quantized_twins()
@operator()
def moe_scatter(x: Tensor, places: Tensor, assignments: Tensor) -> Tensor:
    return x.new_empty((assignments.shape[0], x.shape[-1]))


@quantized_twins()
@operator()
def moe_activation(
    x: Tensor,
    places: Tensor | None = None,
    counts: Tensor | None = None,
    gate: str = "silu",
    limit: float | None = None,
    alpha: float = 1.0,
    up_bias: float = 0.0,
    interleaved: bool = False,
) -> Tensor:
    return x.new_empty(halved(x))


@operator()
def moe_combine(
    x: Tensor,
    places: Tensor | None,
    weights: Tensor,
    shared: Tensor | None = None,
    shared_weights: Tensor | None = None,
    scale: float = 1.0,
    constant: bool = False,
) -> Tensor:
    return x.new_empty((*weights.shape[:-1], x.shape[-1]))


@operator("Tensor(y!) values, Tensor(z!) indices")
def top_k(
    logits: Tensor,
    k: int,
    sorted: bool = True,
    lengths: Tensor | None = None,
    index_dtype: dtype | None = None,
) -> tuple[Tensor, Tensor]:
    return chosen(logits, k, logits.dtype, index_dtype)


@operator("Tensor(z!) indices")
def top_k_indices(
    logits: Tensor,
    k: int,
    sorted: bool = True,
    lengths: Tensor | None = None,
    page_table: Tensor | None = None,
    page_size: int = 1,
    index_dtype: dtype | None = None,
) -> Tensor:
    return chosen(logits, k, logits.dtype, index_dtype)[1]


@operator(is_random=True)
@with_sampling_settings
def sample(logits: Tensor, index_dtype: dtype) -> Tensor:
    return for_each_row(logits, index_dtype)


@operator("Tensor(y!) out, Tensor(z!) log_probabilities", is_random=True)
@with_sampling_settings
def sample_with_log_probability(logits: Tensor, index_dtype: dtype) -> tuple[Tensor, Tensor]:
    return for_each_row(logits, index_dtype), for_each_row(logits, torch.float32)


@operator(f"Tensor(u!) out, {REPORTED}", is_random=True)
@with_sampling_settings
def sample_with_best(
    logits: Tensor, n: int, stage: str, index_dtype: dtype
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    return for_each_row(logits, index_dtype), *reported(logits, n)


@operator("Tensor(u!) out, Tensor(v!) token_counts", is_random=True)
@with_sampling_settings
def verify_draft(
    logits: Tensor, drafts: Tensor, draft_probabilities: Tensor | None, index_dtype: dtype
) -> tuple[Tensor, Tensor]:
    return for_each_row(logits, index_dtype), for_each_row(drafts, torch.int32)


@operator(f"Tensor(u!) out, Tensor(v!) token_counts, {REPORTED}", is_random=True)
@with_sampling_settings
def verify_draft_with_best(
    logits: Tensor, drafts: Tensor, draft_probabilities: Tensor | None, n: int, stage: str, index_dtype: dtype
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    return for_each_row(logits, index_dtype), for_each_row(drafts, torch.int32), *reported(logits, n)


@operator()
def transpose(x: Tensor) -> Tensor:
    return x.new_empty(x.shape[::-1])


@operator()
def gather_rows(pool: Tensor, indices: Tensor) -> Tensor:
    return pool.new_empty((*indices.shape, *pool.shape[1:]))


@operator(None, writes=["pool"])
def scatter_rows(pool: Tensor, indices: Tensor, rows: Tensor) -> None:
    pass
