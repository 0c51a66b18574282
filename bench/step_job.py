"""One of the benchmarks of rest_of_step.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Job:
    make_inputs: Callable[[int, str], list[Tensor]]
    ours: Callable[..., Any]
    # Takes one call's outputs, and then its inputs.
    is_right: Callable[..., bool]
    # The numbers of tokens or requests.
    sizes: Sequence[int]
    # Whether a device copy of as many bytes is timed too.
    is_like_a_copy: bool = False
