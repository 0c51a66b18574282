"""What sampling.py times: each job in warpwise and in eager PyTorch, its check, and the logits."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from sampling_checks import (
    GROUPS,
    KEPT_EXPERTS,
    KEPT_GROUPS,
    ROUTER_SCALE,
    Check,
    DrawCheck,
    RoutingCheck,
    TopKCheck,
)
from torch import Tensor

ops = torch.ops.warpwise
Route = Callable[[Tensor, Tensor], Any]


def like_a_model(x: Tensor) -> Tensor:
    """Zipf's law, with the likely tokens at low columns, noise, and five tokens that the context favours."""
    rows, columns = x.shape
    logits = x / 2 - 1.1 * torch.arange(columns, device=x.device).log1p()
    favoured = torch.randint(columns // 4, (rows, 5), device=x.device)
    return logits.scatter_add(-1, favoured, 12 * torch.rand(rows, 5, device=x.device))


# Each starts from normal logits with a deviation of 3.
PATTERNS: dict[str, Callable[[Tensor], Tensor]] = {
    "": lambda x: x,
    "zipf": like_a_model,
    "flat": torch.ones_like,
    "sorted": lambda x: x.sort().values,
    "tied": lambda x: (x / 4).round() + 0.0,
    "bf16": lambda x: x.bfloat16(),
}


@dataclass(frozen=True)
class Logits:
    rows: int
    columns: int
    pattern: str = ""

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns} {self.pattern}".strip()

    def make(self, device: str = "cuda") -> Tensor:
        return PATTERNS[self.pattern](3 * torch.randn(self.rows, self.columns, device=device))


def shapes(columns: Iterable[int], patterns: Iterable[str], rows: Iterable[int]) -> list[Logits]:
    return [Logits(r, c, pattern) for c, pattern, r in itertools.product(columns, patterns, rows)]


BATCHES = (1, 8, 64, 256)
ROUTER_LOGITS = shapes([256], [""], (1, 64, 1024, 16384))
VOCABULARY_LOGITS = [
    *shapes([151936], PATTERNS, BATCHES),
    *shapes((32000, 50257, 128256, 262144), PATTERNS, (1, 16, 128, 1024)),
]


@dataclass(frozen=True)
class Job:
    """Each function takes the logits, and then one seed for each row or, in routing, the bias."""

    ours: Route
    pytorch: Route
    # Gets the rows of all input sets together, and in routing a bias for each row.
    make_check: Callable[[Tensor, Tensor], Check]
    shapes: list[Logits]


def top_k_job(k: int, is_sorted: bool, shapes: list[Logits]) -> Job:
    """Sparse attention needs neither an order nor the values."""
    return Job(
        lambda x, _: ops.top_k(x, k) if is_sorted else ops.top_k_indices(x, k, sorted=False),
        lambda x, _: x.topk(k, sorted=is_sorted),
        lambda x, _: TopKCheck(x, k, is_sorted),
        shapes,
    )


def sample_job(k: int, p: float) -> Job:
    def in_pytorch(logits: Tensor, _: Tensor) -> Tensor:
        """An exponential race, as engines draw: `multinomial` would synchronise."""
        columns = None
        if k:
            logits, columns = logits.topk(k)
        elif p < 1:
            logits, columns = logits.sort(descending=True)
        odds = logits.softmax(-1, dtype=torch.float32)
        if p < 1:
            odds = odds.masked_fill(odds.cumsum(-1) - odds >= p, 0)
        drawn = (odds / torch.empty_like(odds).exponential_()).argmax(-1, keepdim=True)
        return (drawn if columns is None else columns.gather(-1, drawn))[..., 0]

    return Job(
        lambda x, seeds: ops.sample(x, seeds, seeds, 1.0, k, p, 0.0),
        in_pytorch,
        lambda x, _: DrawCheck(x, k, p),
        VOCABULARY_LOGITS,
    )


def route_in_pytorch(logits: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    odds = logits.sigmoid()
    groups = (odds + bias).unflatten(-1, (GROUPS, -1))
    best = groups.topk(2).values.sum(-1).topk(KEPT_GROUPS).indices
    is_out = torch.ones_like(groups[..., 0], dtype=torch.bool).scatter(-1, best, False)
    experts = groups.masked_fill(is_out[..., None], -torch.inf).flatten(-2).topk(KEPT_EXPERTS).indices
    weights = odds.gather(-1, experts)
    return weights / weights.sum(-1, keepdim=True) * ROUTER_SCALE, experts


JOBS = {
    "top_k_50": top_k_job(50, True, VOCABULARY_LOGITS),
    # The shorter rows are those of sparse attention, which picks keys.
    "top_k_512": top_k_job(512, False, shapes([65536], ["", "zipf"], BATCHES)),
    "top_k_2048": top_k_job(2048, False, [*shapes([16384], ["", "zipf"], BATCHES), *VOCABULARY_LOGITS]),
    "sample_top_k_top_p": sample_job(50, 0.9),
    "sample_top_p": sample_job(0, 0.9),
    "sample": sample_job(0, 1.0),
    "route_grouped": Job(
        lambda x, bias: ops.route_grouped(x, bias, KEPT_EXPERTS, GROUPS, KEPT_GROUPS, True, ROUTER_SCALE),
        route_in_pytorch,
        RoutingCheck,
        ROUTER_LOGITS,
    ),
}
