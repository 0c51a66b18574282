"""Timing calls in a CUDA graph, and keeping the figures."""

import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

ROTATION_BYTES = 200 << 20
MOST_SETS = 128
LEAST_CALLS = 8


def count_sets(input_bytes: int) -> int:
    """How many inputs take turns, so that L2 does not hold them."""
    return min(ROTATION_BYTES // input_bytes + 1, MOST_SETS)


def as_list(outputs: Any) -> list[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


def time_calls(
    function: Callable[..., Any], sets: list[list[Tensor]], replays: int = 12
) -> tuple[float, list[Tensor]]:
    """The median nanoseconds of a call, and the stacked outputs. They are kept, so that they rotate too."""
    function(*sets[0])
    graph = torch.cuda.CUDAGraph()
    rounds = -(-LEAST_CALLS // len(sets))
    outputs: list[list[Tensor]] = [[] for _ in sets]
    graph.capture_begin()
    for i in list(range(len(sets))) * rounds:
        outputs[i] = []
        outputs[i] = as_list(function(*sets[i]))
    graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    milliseconds = statistics.median(a.elapsed_time(b) for a, b in zip(events[2:], events[3:], strict=False))
    return milliseconds * 1e6 / (rounds * len(sets)), [
        torch.stack(each) for each in zip(*outputs, strict=True)
    ]


def record(folder: str, measured: list[str]) -> None:
    """Replaces the lines of the benchmarks that ran, in this GPU's file, and keeps the others."""
    file = Path(folder, re.sub("[^a-z0-9]", "-", torch.cuda.get_device_name().lower()) + ".csv")
    old = file.read_text().splitlines()[1:] if file.exists() else []
    benchmarks = {line.partition(",")[0] for line in measured}
    kept = [line for line in old if line.partition(",")[0] not in benchmarks]
    file.write_text("\n".join(["benchmark,case,implementation,nanoseconds", *kept, *measured]) + "\n")
    print(f"Wrote {file}")
