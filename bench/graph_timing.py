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
    """How many inputs take turns. Together they overflow L2, unless each is under about 400 KB."""
    return min(ROTATION_BYTES // input_bytes + 1, MOST_SETS)


def as_list(outputs: Any) -> list[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


class CallGraph:
    """A graph that calls a function on each set of inputs in turn. Outputs are kept, so they rotate too."""

    def __init__(self, function: Callable[..., Any], sets: list[list[Tensor]]) -> None:
        function(*sets[0])
        self.calls_per_set = -(-LEAST_CALLS // len(sets))
        self._graph = torch.cuda.CUDAGraph()
        self._outputs: list[list[Tensor]] = [[] for _ in sets]
        self._graph.capture_begin()
        for i in list(range(len(sets))) * self.calls_per_set:
            self._outputs[i] = []
            self._outputs[i] = as_list(function(*sets[i]))
        self._graph.capture_end()

    def nanoseconds_per_call(self, replays: int = 12) -> float:
        """The median over the replays, of which the first three only warm up."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(replays)]
        for event in events:
            self._graph.replay()
            event.record()
        torch.cuda.synchronize()
        times = (a.elapsed_time(b) for a, b in zip(events[2:], events[3:], strict=False))
        return float(statistics.median(times) * 1e6 / (self.calls_per_set * len(self._outputs)))

    def fresh_outputs(self) -> list[Tensor]:
        """The outputs of one more replay, stacked by set."""
        for outputs in self._outputs:
            for output in outputs:
                # The memory may still hold another implementation's right answer.
                output.fill_(torch.nan if output.is_floating_point() else -1)
        self._graph.replay()
        return [torch.stack(each) for each in zip(*self._outputs, strict=True)]


def time_copy(traffic: int, count: int) -> float:
    """A copy that reads and writes `traffic` bytes in all."""
    buffers = torch.randint(256, (count, 2, -(-traffic // 1024) * 512), dtype=torch.uint8, device="cuda")
    graph = CallGraph(lambda to, source: [to.copy_(source)[:0]], [list(pair) for pair in buffers])
    return graph.nanoseconds_per_call()


def record(folder: str, measured: list[str]) -> None:
    """Replaces the lines of the benchmarks that ran, in this GPU's file, and keeps the others."""
    file = Path(folder, re.sub("[^a-z0-9]", "-", torch.cuda.get_device_name().lower()) + ".csv")
    old = file.read_text().splitlines()[1:] if file.exists() else []
    benchmarks = {line.partition(",")[0] for line in measured}
    kept = [line for line in old if line.partition(",")[0] not in benchmarks]
    file.write_text("\n".join(["benchmark,case,implementation,nanoseconds", *kept, *measured]) + "\n")
    print(f"Wrote {file}")
