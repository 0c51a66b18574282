"""Checks of top-k, sampling and routing.

Each is made once for a batch of inputs, and is then called with the outputs of every implementation. With
`is_ours` it also asks for what warpwise promises and a peer may not, such as the order of the results.
"""

import itertools
import math
from collections.abc import Callable

import torch
from output_checks import are_distinct_columns
from torch import Tensor

Check = Callable[[list[Tensor], bool], bool]

# The chance that one statistical test rejects a right sampler.
FALSE_ALARM = 1e-7
# Rounding may move a token this close to the edge of top-p to either side.
TOP_P_ERROR = 1e-4
# Rounding may swap two experts, or two groups, whose scores are this close.
SCORE_ERROR = 1e-4

GROUPS, KEPT_GROUPS, KEPT_EXPERTS, ROUTER_SCALE = 8, 4, 8, 2.5


class TopKCheck:
    """Our sorted results have their values. A peer may give any order, and break ties as it likes."""

    def __init__(self, logits: Tensor, k: int, is_sorted: bool) -> None:
        self.logits, self.is_sorted = logits, is_sorted
        ranked = logits.sort(descending=True, stable=True)
        self.values, self.indices = ranked.values[:, :k].clone(), ranked.indices[:, :k].clone()

    def __call__(self, outputs: list[Tensor], is_ours: bool) -> bool:
        indices = outputs[-1].long()
        if not are_distinct_columns(indices, self.logits.shape[-1]):
            return False
        values = self.logits.gather(-1, indices)
        if ((is_ours and self.is_sorted) or len(outputs) > 1) and not torch.equal(outputs[0], values):
            return False
        if not is_ours:
            return bool(torch.equal(values.sort(descending=True).values, self.values))
        if self.is_sorted:
            return bool(torch.equal(indices, self.indices))
        return bool(torch.equal(indices.sort().values, self.indices.sort().values))


def sampling_error(draws: int) -> float:
    """How far a distribution of draws may lie from the true one (Dvoretzky, Kiefer and Wolfowitz)."""
    return math.sqrt(math.log(2 / FALSE_ALARM) / (2 * draws))


def fits(mass_before: Tensor, own_mass: Tensor) -> bool:
    """Whether draws follow their distributions, by the Kolmogorov-Smirnov test.

    Lay a row's tokens side by side on [0, 1], each as wide as it is likely. A random point of the drawn
    token is then uniform, whatever the row was, so all rows can be tested together.
    """
    draws = len(own_mass)
    if draws == 0:
        return True
    points = (mass_before + own_mass * torch.rand_like(own_mass)).sort().values
    uniform = (torch.arange(draws, device=points.device) + 0.5) / draws
    return bool((points - uniform).abs().max() <= sampling_error(draws))


class DrawCheck:
    """Every token must pass the filters, and the tokens of all rows must have the right distribution.

    Which of several equal logits a filter keeps is left open, since peers differ in that.
    """

    def __init__(self, logits: Tensor, k: int, p: float) -> None:
        self.logits = logits.float()
        self.ranked = self.logits.topk(k).values if k else self.logits.sort(descending=True).values
        odds = self.ranked.softmax(-1, dtype=torch.float64)
        mass_before = odds.cumsum(-1) - odds
        self.least_allowed = self.ranked.where(mass_before < p + TOP_P_ERROR, torch.inf).amin(-1, True)
        kept = self.ranked.where(mass_before < p, -torch.inf)
        self.odds_by_rank = kept.softmax(-1)
        # Every implementation keeps the logits above the edge, so their odds are known by column too.
        self.edge = kept.where(kept > -torch.inf, torch.inf).amin(-1, True)
        if not k and p >= 1:
            self.edge.fill_(-torch.inf)
        self.odds_by_column = self.logits.where(self.logits > self.edge, -torch.inf).softmax(-1)

    def __call__(self, outputs: list[Tensor], is_ours: bool) -> bool:
        tokens = outputs[0].long().view(-1, 1)
        if len(tokens) != len(self.logits) or not are_distinct_columns(tokens, self.logits.shape[-1]):
            return False
        drawn = self.logits.gather(-1, tokens)
        is_left = torch.arange(self.logits.shape[-1], device=tokens.device) < tokens
        return (
            bool((drawn >= self.least_allowed).all())
            and self._fits_by_rank(drawn)
            and self._fits_by_column(tokens, drawn, is_left)
            and self._spreads_over_ties(drawn, is_left)
        )

    def _fits_by_rank(self, drawn: Tensor) -> bool:
        """Finds a sampler that is too greedy, or not greedy enough."""
        odds = self.odds_by_rank
        return fits((odds * (self.ranked > drawn)).sum(-1), (odds * (self.ranked == drawn)).sum(-1))

    def _fits_by_column(self, tokens: Tensor, drawn: Tensor, is_left: Tensor) -> bool:
        """Finds a sampler that favours a part of the row."""
        odds, rows = self.odds_by_column, (drawn > self.edge)[:, 0]
        return fits((odds * is_left).sum(-1)[rows], odds.gather(-1, tokens)[rows, 0])

    def _spreads_over_ties(self, drawn: Tensor, is_left: Tensor) -> bool:
        """Finds a sampler that always takes the same one of equal logits."""
        kept_ties = ((self.ranked == drawn) & (self.odds_by_rank > 0)).sum(-1).clamp(min=1)
        places = ((self.logits == drawn) & is_left).sum(-1)
        commonest_share = places.bincount().max() / len(places)
        return bool(commonest_share <= (1 / kept_ties).mean() + 2 * sampling_error(len(places)))


class RoutingCheck:
    """Every row must be right for some way to break its near ties. A peer may give any order."""

    def __init__(self, logits: Tensor, biases: Tensor) -> None:
        self.odds = logits.double().sigmoid()
        self.scores = self.odds + biases
        self.group_scores = self.scores.unflatten(-1, (GROUPS, -1)).topk(2).values.sum(-1)

    def __call__(self, outputs: list[Tensor], is_ours: bool) -> bool:
        weights, experts = outputs[0].double(), outputs[1].long()
        if experts.shape != (len(self.odds), KEPT_EXPERTS):
            return False
        if not are_distinct_columns(experts, self.odds.shape[-1]):
            return False
        odds = self.odds.gather(-1, experts)
        if not torch.allclose(weights, odds / odds.sum(-1, keepdim=True) * ROUTER_SCALE, rtol=1e-3):
            return False
        if is_ours and (self.scores.gather(-1, experts).diff() > SCORE_ERROR).any():
            return False
        is_right = torch.zeros(len(experts), dtype=torch.bool, device=experts.device)
        for groups in itertools.combinations(range(GROUPS), KEPT_GROUPS):
            is_kept = torch.tensor([group in groups for group in range(GROUPS)], device=experts.device)
            lead = self.group_scores[:, is_kept].amin(-1) - self.group_scores[:, ~is_kept].amax(-1)
            rows = lead > -SCORE_ERROR
            by_group = self.scores[rows].unflatten(-1, (GROUPS, -1))
            scores = by_group.where(is_kept[:, None], -torch.inf).flatten(-2)
            others = scores.scatter(-1, experts[rows], -torch.inf).amax(-1)
            chosen = scores.gather(-1, experts[rows]).amin(-1)
            is_right[rows] |= chosen > others - SCORE_ERROR
        return bool(is_right.all())
