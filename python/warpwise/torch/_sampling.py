"""What the operators that draw tokens share: their settings, and the shapes of their results."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, dtype

REPORTED = (
    "Tensor(w!) log_probabilities, Tensor(x!) ranks, "
    "Tensor(y!) best_tokens, Tensor(z!) best_log_probabilities"
)


def sampling_settings(
    seeds: Tensor | None = None,
    offsets: Tensor | None = None,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    temperatures: Tensor | None = None,
    top_ks: Tensor | None = None,
    top_ps: Tensor | None = None,
    min_ps: Tensor | None = None,
    allowed: Tensor | None = None,
    index_dtype: dtype | None = None,
    order: str = "transformers",
    requests: Tensor | None = None,
    bias_tokens: Tensor | None = None,
    bias_values: Tensor | None = None,
    bias_lengths: Tensor | None = None,
    counts: Tensor | None = None,
    in_prompt: Tensor | None = None,
    repetition_penalty: float = 1.0,
    frequency_penalty: float = 0.0,
    presence_penalty: float = 0.0,
    repetition_penalties: Tensor | None = None,
    frequency_penalties: Tensor | None = None,
    presence_penalties: Tensor | None = None,
) -> dtype:
    """binding/sampling.hpp reads them in this order. Of the results they decide only the tokens' type."""
    return index_dtype or torch.int32


def with_sampling_settings(fake: Callable[..., Any]) -> Callable[..., Any]:
    """Replaces the last parameter, which gets the tokens' type, by all of the settings."""
    signature = inspect.signature(fake)
    own = list(signature.parameters.values())[:-1]
    both = signature.replace(parameters=[*own, *inspect.signature(sampling_settings).parameters.values()])

    def with_settings(*arguments: Any, **named: Any) -> Any:
        given = both.bind(*arguments, **named).arguments
        first = [given.pop(each.name) for each in own]
        return fake(*first, sampling_settings(**given))

    with_settings.__name__ = fake.__name__
    with_settings.__signature__ = both  # type: ignore[attr-defined]
    return with_settings


def for_each_row(x: Tensor, of_type: dtype) -> Tensor:
    return x.new_empty(x.shape[:-1], dtype=of_type)


def reported(logits: Tensor, n: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    best = (*logits.shape[:-1], n)
    return (
        for_each_row(logits, torch.float32),
        for_each_row(logits, torch.int32),
        logits.new_empty(best, dtype=torch.int32),
        logits.new_empty(best, dtype=torch.float32),
    )
