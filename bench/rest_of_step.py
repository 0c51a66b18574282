"""Times the whole sampler, verify_draft, moe_align and moe_combine beside any peers, in CUDA graphs.

A peer is a Python file like those in bench/peers/. Each of its `ROUTES` is called as a `Job`'s own
function is. The fastest that is right counts.
"""

import runpy
from typing import Any

import moe_cases
import own_kernels  # noqa: F401 (it registers the operators)
import request_cases
import torch
from command_line import parse_command_line
from graph_timing import CallGraph, as_list, count_sets, record, time_copy

JOBS = request_cases.JOBS | moe_cases.JOBS


def measure(benchmark: str, tokens: int, peers: list[dict[str, Any]]) -> dict[str, float]:
    job = JOBS[benchmark]
    sets = [job.make_inputs(tokens, "cuda")]
    input_bytes = sum(each.nbytes for each in sets[0])
    sets += [job.make_inputs(tokens, "cuda") for _ in range(count_sets(input_bytes) - 1)]
    routes = [("warpwise", job.ours)]
    routes += [(peer["NAME"], route) for peer in peers for route in peer["ROUTES"].get(benchmark, [])]
    times: dict[str, float] = {}
    for name, route in routes:
        # A peer may prepare something once for each set of inputs.
        for inputs in sets:
            route(*inputs)
        graph = CallGraph(route, sets)
        nanoseconds = graph.nanoseconds_per_call()
        outputs = graph.fresh_outputs()
        if all(job.is_right([each[i] for each in outputs], *inputs) for i, inputs in enumerate(sets)):
            times[name] = min(nanoseconds, times.get(name, nanoseconds))
        elif name == "warpwise":
            raise RuntimeError(f"warpwise is wrong in {benchmark} of {tokens} tokens")
        else:
            print(f"A route of {name} is wrong in {benchmark} of {tokens} tokens, and is left out")
    if not job.is_like_a_copy:
        return times
    traffic = input_bytes + sum(each.nbytes for each in as_list(job.ours(*sets[0])))
    return {"copy": time_copy(traffic, len(sets)), **times}


def main() -> None:
    arguments = parse_command_line(__doc__, JOBS)
    peers = [runpy.run_path(file) for file in arguments.peer]
    lines = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for name in arguments.benchmarks or JOBS:
            for tokens in JOBS[name].sizes:
                times = measure(name, tokens, peers)
                print(
                    f"{name:26} {tokens:6}",
                    *(f"{who} {ns / 1000:8.2f}" for who, ns in times.items()),
                    flush=True,
                )
                lines += [f"{name},{tokens},{who},{ns:.1f}" for who, ns in times.items()]
                torch.cuda.empty_cache()
    record(arguments.folder, lines)


if __name__ == "__main__":
    main()
