"""Times top_k, sample and route_grouped beside eager PyTorch, a bare read of the logits, and any other peer.

A peer is a Python file with a `NAME`, and `ROUTES`, which lists its ways to do some of the benchmarks in
sampling_cases.py. Each is called as a `Job`'s functions are, and may raise NotImplementedError. The fastest
that is right counts.
"""

import argparse
import ctypes
import runpy
from collections.abc import Callable
from typing import Any

import torch
from graph_timing import count_sets, record, time_calls
from own_kernels import call
from sampling_cases import JOBS, ROUTER_LOGITS, VOCABULARY_LOGITS, Logits
from torch import Tensor

Route = Callable[[Tensor, Tensor], Any]


def read(logits: Tensor, _: Tensor) -> Tensor:
    call("read.cu", "read_bytes", logits, ctypes.c_int64(logits.nbytes))
    return logits[:0]


def make_sets(shape: Logits) -> list[list[Tensor]]:
    def companion() -> Tensor:
        if shape in ROUTER_LOGITS:
            return torch.randn(shape.columns, device="cuda") / 10
        return torch.randint(2**62, (shape.rows,), device="cuda")

    return [[shape.make(), companion()] for _ in range(count_sets(shape.make().nbytes))]


def time_best(benchmark: str, routes: list[Route], sets: list[list[Tensor]], replays: int) -> float | None:
    times = []
    for route in routes:
        try:
            nanoseconds, outputs = time_calls(route, sets, replays)
        except NotImplementedError:
            continue
        if all(JOBS[benchmark].is_right([each[i] for each in outputs], *sets[i]) for i in {0, len(sets) - 1}):
            times.append(nanoseconds)
    return min(times, default=None)


def measure(
    benchmark: str, shape: Logits, sets: list[list[Tensor]], peer: dict[str, Any]
) -> dict[str, float]:
    job = JOBS[benchmark]
    routes = {"warpwise": [job.ours], "pytorch": [job.pytorch]}
    if benchmark in peer.get("ROUTES", {}):
        routes[peer["NAME"]] = peer["ROUTES"][benchmark]
    times = {}
    for name, ways in routes.items():
        # PyTorch takes up to a hundred times as long, so it gets fewer replays.
        if (best := time_best(benchmark, ways, sets, 4 if name == "pytorch" else 12)) is not None:
            times[name] = best
        elif name == "warpwise":
            raise RuntimeError(f"warpwise is wrong in {benchmark} of {shape}")
        else:
            print(f"{name} has no right route for {benchmark} of {shape}, and is left out")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", help="where the results are kept")
    parser.add_argument("benchmarks", nargs="*", help=f"any of: {' '.join(JOBS)}")
    parser.add_argument("--peer", metavar="FILE")
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - set(JOBS):
        parser.error(f"no benchmark is called {', '.join(unknown)}; there are: {' '.join(JOBS)}")
    peer = runpy.run_path(arguments.peer) if arguments.peer else {}
    lines: dict[str, list[str]] = {name: [] for name in arguments.benchmarks or JOBS}
    with torch.cuda.stream(torch.cuda.Stream()):
        for shape in [*ROUTER_LOGITS, *VOCABULARY_LOGITS]:
            wanted = [name for name in lines if (name == "route_grouped") == (shape in ROUTER_LOGITS)]
            if not wanted:
                continue
            sets = make_sets(shape)
            read_time = time_calls(read, sets)[0]
            for name in wanted:
                times = {"read": read_time, **measure(name, shape, sets, peer)}
                print(
                    f"{name:19} {shape!s:19}",
                    *(f"{who} {ns / 1000:8.2f}" for who, ns in times.items()),
                    flush=True,
                )
                lines[name] += [f"{name},{shape},{who},{ns:.1f}" for who, ns in times.items()]
            torch.cuda.empty_cache()
    record(arguments.folder, [line for each in lines.values() for line in each])


if __name__ == "__main__":
    main()
