"""vLLM's Triton kernels as a peer of rest_of_step.py. It needs `pip install vllm==0.36.0`."""
# mypy: disable-error-code="import-not-found"

import functools
from types import SimpleNamespace
from typing import Any

import torch
from request_cases import BEST, BIASED, DRAFTS, Requests
from torch import Tensor
from vllm.v1.sample.ops.topk_topp_triton import apply_top_k_top_p_triton
from vllm.v1.worker.gpu.sample.gumbel import apply_temperature, gumbel_sample
from vllm.v1.worker.gpu.sample.logit_bias import apply_logit_bias
from vllm.v1.worker.gpu.sample.logprob import compute_topk_scores
from vllm.v1.worker.gpu.sample.penalties import apply_penalties
from vllm.v1.worker.gpu.spec_decode.rejection_sampler_utils import rejection_sample
from vllm.v1.worker.gpu.structured_outputs import _apply_grammar_bitmask_kernel

NAME = "vllm"
MASKED_AT_ONCE = 8192


@functools.cache
def batch_of(requests: int, rows_each: int) -> SimpleNamespace:
    """What an engine knows of a batch before the model runs."""
    rows = torch.arange(requests * rows_each, dtype=torch.int32, device="cuda")
    numbers = torch.arange(requests + 1, dtype=torch.int32, device="cuda")
    return SimpleNamespace(
        requests=numbers[:-1],
        starts=numbers * rows_each,
        of_rows=rows // rows_each,
        places=rows % rows_each,
        positions=rows.long(),
        zeros=torch.zeros_like(rows),
        biased=torch.full_like(rows, BIASED),
        ones=torch.ones(requests, device="cuda"),
    )


def sample_full(*inputs: Tensor) -> Any:
    """The steps of its `Sampler`, which changes a copy of the logits."""
    given = Requests(*inputs)
    (rows, columns), requests = given.logits.shape, given.requests
    batch = batch_of(rows, 1)
    none, no_tokens = batch.zeros, batch.zeros[:, None]
    x = given.logits.clone()
    _apply_grammar_bitmask_kernel[rows, -(-columns // MASKED_AT_ONCE)](
        x, x.stride(0), requests, batch.starts, given.allowed, given.allowed.stride(0), columns, MASK_STRIDE=1
    )
    bias = batch.biased, given.bias_tokens, given.bias_values
    apply_logit_bias(x, requests, batch.positions, none, no_tokens, *bias, none, none, none, no_tokens)
    penalties = given.repetition_penalties, given.frequency_penalties, given.presence_penalties
    apply_penalties(x, requests, none, batch.places, *penalties, given.in_prompt, given.counts)
    apply_temperature(x, requests, given.temperatures)
    x = apply_top_k_top_p_triton(x, given.top_ks, given.top_ps)
    tokens = gumbel_sample(
        x,
        requests,
        given.temperatures,
        given.seeds,
        batch.positions,
        apply_temperature=False,
        is_drafting=False,
    )
    scores = compute_topk_scores(given.logits, BEST, tokens)
    logarithms, best = scores.logprobs, scores.logprob_token_ids[:, 1:]
    return tokens, logarithms[:, 0], scores.selected_token_ranks, best, logarithms[:, 1:]


@functools.cache
def model_inputs(drafts: Tensor) -> Tensor:
    """vLLM takes the drafts from the model's inputs, where each chain starts with its last accepted token."""
    return torch.nn.functional.pad(drafts, (1, 0)).flatten()


def verify_draft(logits: Tensor, drafts: Tensor, seeds: Tensor, *of_drafter: Tensor) -> Any:
    """At a temperature of 1 it needs nothing first. It takes the drafter's logits."""
    batch = batch_of(len(logits), DRAFTS + 1)
    return rejection_sample(
        logits.flatten(0, 1),
        SimpleNamespace(values=of_drafter[1], row_mapping=None) if of_drafter else None,
        model_inputs(drafts),
        batch.starts,
        batch.positions,
        batch.requests,
        batch.of_rows,
        batch.places,
        batch.ones,
        seeds,
        DRAFTS,
    )


ROUTES = {"sample_full": [sample_full], "verify_draft": [verify_draft], "verify_greedy_draft": [verify_draft]}
