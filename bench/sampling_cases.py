"""What sampling.py times: each job in warpwise and in eager PyTorch, its check, and the logits."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

ops = torch.ops.warpwise


@dataclass(frozen=True)
class Job:
    """Each function takes the logits, and then one seed for each row or, in routing, the bias."""

    ours: Callable[[Tensor, Tensor], Any]
    pytorch: Callable[[Tensor, Tensor], Any]
    is_right: Callable[[list[Tensor], Tensor, Tensor], bool]


def top_k_job(k: int, is_sorted: bool) -> Job:
    def is_right(outputs: list[Tensor], logits: Tensor, _: Tensor) -> bool:
        """Peers break ties as they like, and need not sort."""
        values, indices = outputs
        return bool(
            torch.equal(values.sort(descending=True).values, logits.topk(k).values)
            and torch.equal(logits.gather(-1, indices.long()), values)
            and (indices.sort().values.diff() > 0).all()
        )

    return Job(lambda x, _: ops.top_k(x, k, is_sorted), lambda x, _: x.topk(k, sorted=is_sorted), is_right)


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

    def is_right(outputs: list[Tensor], logits: Tensor, _: Tensor) -> bool:
        """The filters keep every token. The tests check the odds."""
        drawn = logits.gather(-1, outputs[0].long()[..., None])
        kept = logits.topk(k).values if k else logits
        better = (kept.softmax(-1, dtype=torch.float32) * (kept > drawn)).sum(-1)
        return bool((better < p + 1e-4).all() and (drawn >= kept.amin(-1, keepdim=True)).all())

    return Job(lambda x, seeds: ops.sample(x, seeds, seeds, 1.0, k, p, 0.0), in_pytorch, is_right)


def route_in_pytorch(logits: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    odds = logits.sigmoid()
    groups = (odds + bias).unflatten(-1, (8, -1))
    best = groups.topk(2).values.sum(-1).topk(4).indices
    is_out = torch.ones_like(groups[..., 0], dtype=torch.bool).scatter(-1, best, False)
    experts = groups.masked_fill(is_out[..., None], -torch.inf).flatten(-2).topk(8).indices
    weights = odds.gather(-1, experts)
    return weights / weights.sum(-1, keepdim=True) * 2.5, experts


def routes_rightly(outputs: list[Tensor], logits: Tensor, bias: Tensor) -> bool:
    """Rounding may turn a near tie in a few rows."""
    weights, experts = route_in_pytorch(logits.double(), bias.double())
    agrees = (outputs[1] == experts) & torch.isclose(outputs[0].double(), weights, rtol=1e-3)
    return bool(agrees.all(-1).float().mean() > 0.98)


JOBS = {
    "top_k_50": top_k_job(50, True),
    "top_k_2048": top_k_job(2048, False),
    "sample_top_k_top_p": sample_job(50, 0.9),
    "sample_top_p": sample_job(0, 0.9),
    "sample": sample_job(0, 1.0),
    "route_grouped": Job(
        lambda x, bias: ops.route_grouped(x, bias, 8, 8, 4, True, 2.5), route_in_pytorch, routes_rightly
    ),
}

# Each starts from normal logits with a deviation of 3.
PATTERNS: dict[str, Callable[[Tensor], Tensor]] = {
    "": lambda x: x,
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

    def make(self) -> Tensor:
        return PATTERNS[self.pattern](3 * torch.randn(self.rows, self.columns, device="cuda"))


ROUTER_LOGITS = [Logits(rows, 256) for rows in (1, 64, 1024, 16384)]
VOCABULARY_LOGITS = [
    *(Logits(rows, 151936, pattern) for pattern, rows in itertools.product(PATTERNS, (1, 8, 64, 256))),
    *(
        Logits(rows, columns, pattern)
        for columns, pattern, rows in itertools.product(
            (32000, 50257, 128256, 262144), PATTERNS, (1, 16, 128, 1024)
        )
    ),
]
