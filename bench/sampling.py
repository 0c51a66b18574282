"""Times top_k, sample and route_grouped beside eager PyTorch, a bare read of the logits, and any peers.

A peer is a Python file like those in bench/peers/. It has a `NAME`, and `ROUTES`, which lists its ways to do
some of the benchmarks in sampling_cases.py. Each is called as a `Job`'s functions are, and may raise
NotImplementedError. The fastest that is right counts. A peer may also have `ROUTES_FROM_PROBABILITIES`. Those
are given the softmax of the logits for free, and are recorded apart.
"""

import ctypes
import runpy
from collections.abc import Iterator
from typing import Any

import torch
from command_line import parse_command_line
from graph_timing import CallGraph, count_sets, record
from own_kernels import call
from sampling_cases import JOBS, ROUTER_LOGITS, Logits, Route
from torch import Tensor

Sets = list[list[Tensor]]


def time_read(sets: Sets) -> float:
    checksum = torch.zeros(1, dtype=torch.int32, device="cuda")

    def read(data: Tensor, mask: int) -> tuple[()]:
        call("read.cu", "read_bytes", data, ctypes.c_int64(data.nbytes), mask, checksum)
        return ()

    # The kernel reads whole pieces of 16 bytes.
    words = torch.randint(2**31, (sets[0][0].nbytes // 16 * 4,), dtype=torch.int32, device="cuda")
    read(words, 0)
    if int(words.sum() - checksum) % 2**32:
        raise RuntimeError("the kernel that only reads has missed some of its input")
    return CallGraph(lambda logits, _: read(logits, -1), sets).nanoseconds_per_call()


def make_sets(shape: Logits) -> Sets:
    def companion() -> Tensor:
        if shape in ROUTER_LOGITS:
            return torch.randn(shape.columns, device="cuda") / 10
        return torch.randint(2**62, (shape.rows,), device="cuda")

    return [[shape.make(), companion()] for _ in range(count_sets(shape.make().nbytes))]


def routes_of(benchmark: str, sets: Sets, peers: list[dict[str, Any]]) -> Iterator[tuple[str, Route, Sets]]:
    yield "warpwise", JOBS[benchmark].ours, sets
    yield "pytorch", JOBS[benchmark].pytorch, sets
    for peer in peers:
        for route in peer["ROUTES"].get(benchmark, []):
            yield peer["NAME"], route, sets
        for route in peer.get("ROUTES_FROM_PROBABILITIES", {}).get(benchmark, []):
            given = [[logits.softmax(-1, dtype=torch.float32), seeds] for logits, seeds in sets]
            yield f"{peer['NAME']}_given_probabilities", route, given


def measure(benchmark: str, shape: Logits, sets: Sets, peers: list[dict[str, Any]]) -> dict[str, float]:
    logits, companions = zip(*sets, strict=True)
    if shape in ROUTER_LOGITS:
        companions = tuple(bias.expand(shape.rows, -1) for bias in companions)
    is_right = JOBS[benchmark].make_check(torch.cat(logits), torch.cat(companions))
    times: dict[str, float] = {}
    for name, route, inputs in routes_of(benchmark, sets, peers):
        try:
            graph = CallGraph(route, inputs)
        except NotImplementedError:
            continue
        # PyTorch takes up to a hundred times as long, so it gets fewer replays.
        nanoseconds = graph.nanoseconds_per_call(4 if name == "pytorch" else 12)
        if is_right([each.flatten(0, 1) for each in graph.fresh_outputs()], name == "warpwise"):
            times[name] = min(nanoseconds, times.get(name, nanoseconds))
        elif name == "warpwise":
            raise RuntimeError(f"warpwise is wrong in {benchmark} of {shape}")
        else:
            print(f"A route of {name} is wrong in {benchmark} of {shape}, and is left out")
    return times


def main() -> None:
    arguments = parse_command_line(__doc__, JOBS)
    peers = [runpy.run_path(file) for file in arguments.peer]
    lines: dict[str, list[str]] = {name: [] for name in arguments.benchmarks or JOBS}
    with torch.cuda.stream(torch.cuda.Stream()):
        for shape in dict.fromkeys(shape for name in lines for shape in JOBS[name].shapes):
            sets = make_sets(shape)
            read_time = time_read(sets)
            for name in (name for name in lines if shape in JOBS[name].shapes):
                times = {"read": read_time, **measure(name, shape, sets, peers)}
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
