"""What rest_of_step.py times of sampling: every feature of the sampler at once, and verifying drafts."""

from typing import Any, NamedTuple

import torch
from sampling_cases import BATCHES, Logits
from sampling_checks import DrawCheck
from step_job import Job
from torch import Tensor

ops = torch.ops.warpwise
VOCABULARY = 151936
TEMPERATURE, TOP_K, TOP_P, REPETITION, FREQUENCY, PRESENCE = 0.8, 50, 0.9, 1.1, 0.3, 0.2
GENERATED, PROMPTED, BIASED, BEST = 200, 500, 20, 5
DRAFTS = 4


class Requests(NamedTuple):
    """An engine's state, with each setting in a tensor. Row i is request i."""

    logits: Tensor
    allowed: Tensor
    counts: Tensor
    in_prompt: Tensor
    bias_tokens: Tensor
    bias_values: Tensor
    seeds: Tensor
    requests: Tensor
    top_ks: Tensor
    temperatures: Tensor
    top_ps: Tensor
    repetition_penalties: Tensor
    frequency_penalties: Tensor
    presence_penalties: Tensor


def packed(bits: Tensor) -> Tensor:
    return (bits.unflatten(-1, (-1, 32)).long() << torch.arange(32, device=bits.device)).sum(-1).int()


def unpacked(words: Tensor) -> Tensor:
    return (words[..., None] >> torch.arange(32, device=words.device) & 1).flatten(-2) != 0


def make_requests(rows: int, device: str, vocabulary: int = VOCABULARY) -> list[Tensor]:
    """The histories are drawn from the logits, so the penalties meet the likely tokens."""
    logits = Logits(rows, vocabulary, "zipf").make(device)
    odds, zeros = (logits / 2).softmax(-1), torch.zeros_like(logits, dtype=torch.int32)
    counts, prompts = (
        zeros.scatter_add(-1, odds.multinomial(each, replacement=True), zeros + 1)
        for each in (GENERATED, PROMPTED)
    )
    numbers = (TEMPERATURE, TOP_P, REPETITION, FREQUENCY, PRESENCE)
    return [
        logits,
        packed(torch.rand_like(logits) < 0.9),
        counts,
        packed(prompts > 0),
        odds.multinomial(BIASED).int(),
        torch.randn(rows, BIASED, device=device),
        torch.randint(2**62, (rows,), device=device),
        torch.arange(rows, dtype=torch.int32, device=device),
        torch.full((rows,), TOP_K, dtype=torch.int32, device=device),
        *(torch.full((rows,), each, device=device) for each in numbers),
    ]


def sample_full(*inputs: Tensor) -> Any:
    settings = Requests(*inputs)._asdict()
    logits = settings.pop("logits")
    return ops.sample_with_best(logits, BEST, "raw", offsets=settings["seeds"], order="vllm", **settings)


def adjusted(given: Requests) -> Tensor:
    x = given.logits.scatter_add(-1, given.bias_tokens.long(), given.bias_values)
    is_generated = given.counts > 0
    x = x.where(~(is_generated | unpacked(given.in_prompt)), (x / REPETITION).where(x > 0, x * REPETITION))
    x = x - FREQUENCY * given.counts - PRESENCE * is_generated
    return x.where(unpacked(given.allowed), -torch.inf) / TEMPERATURE


def is_sampled(outputs: list[Tensor], *inputs: Tensor) -> bool:
    """The outputs are those of `sample_with_best`."""
    given = Requests(*inputs)
    tokens, logarithms, ranks, best, best_logarithms = outputs
    if not DrawCheck(adjusted(given), TOP_K, TOP_P)([tokens], False):
        return False
    raw, drawn = given.logits.log_softmax(-1), given.logits.gather(-1, tokens.long()[:, None])
    expected = raw.topk(BEST).values
    return bool(
        ((ranks > (given.logits > drawn).sum(-1)) & (ranks <= (given.logits >= drawn).sum(-1))).all()
        and torch.allclose(logarithms, raw.gather(-1, tokens.long()[:, None])[:, 0], atol=1e-3)
        and torch.allclose(best_logarithms, expected, atol=1e-3)
        and torch.equal(raw.gather(-1, best.long()), expected)
    )


def make_chains(chains: int, device: str, vocabulary: int = VOCABULARY) -> list[Tensor]:
    """The target's logits, the drafts, seeds, and the drafter's probabilities and logits.

    The drafter has the target's logits with noise, and about three in four of its tokens are accepted.
    """
    logits = Logits(chains * (DRAFTS + 1), vocabulary, "zipf").make(device).view(chains, DRAFTS + 1, -1)
    of_drafter = logits[:, :DRAFTS] + 0.7 * torch.randn(chains, DRAFTS, vocabulary, device=device)
    probabilities = of_drafter.softmax(-1)
    drafts = probabilities.flatten(0, 1).multinomial(1).view(chains, DRAFTS).int()
    return [logits, drafts, torch.randint(2**62, (chains,), device=device), probabilities, of_drafter]


def make_greedy_chains(chains: int, device: str, vocabulary: int = VOCABULARY) -> list[Tensor]:
    """The drafter gives its best token, and no probabilities."""
    logits, _, seeds, probabilities, _ = make_chains(chains, device, vocabulary)
    return [logits, probabilities.argmax(-1).int(), seeds]


def verify_draft(logits: Tensor, drafts: Tensor, seeds: Tensor, *of_drafter: Tensor) -> Any:
    return ops.verify_draft(logits, drafts, of_drafter[0] if of_drafter else None, seeds, seeds)


def is_verified(
    outputs: list[Tensor], logits: Tensor, drafts: Tensor, _: Tensor, *of_drafter: Tensor
) -> bool:
    """The outputs are the tokens, and their counts unless -1 follows each chain's end."""
    tokens = outputs[0]
    accepted = (outputs[1] if len(outputs) > 1 else (tokens >= 0).sum(-1)).long()[:, None] - 1
    if accepted.min() < 0 or accepted.max() > DRAFTS:
        return False
    places, last = torch.arange(DRAFTS, device=tokens.device), tokens.gather(-1, accepted)
    odds = logits[:, :DRAFTS].softmax(-1).gather(-1, drafts.long()[..., None])
    if of_drafter:
        odds = (odds / of_drafter[0].gather(-1, drafts.long()[..., None])).clamp(max=1)
    tried = odds[..., 0][places <= accepted]
    return bool(
        torch.equal(
            tokens[:, :DRAFTS][places <= accepted] == drafts[places <= accepted],
            (places < accepted)[places <= accepted],
        )
        and ((last >= 0) & (last < logits.shape[-1])).all()
        and (accepted.sum() - tried.sum()).abs() <= 6 * (tried * (1 - tried)).sum().sqrt() + 2
    )


JOBS = {
    "sample_full": Job(make_requests, sample_full, is_sampled, BATCHES),
    "verify_draft": Job(make_chains, verify_draft, is_verified, BATCHES),
    "verify_greedy_draft": Job(make_greedy_chains, verify_draft, is_verified, BATCHES),
}
