"""Times the ready kernels beside eager PyTorch, torch.compile, a device copy and any peers, in CUDA graphs.

A peer is a Python file like those in bench/peers/. It has a `NAME`, and `ROUTES`, which lists its ways to do
some of the benchmarks in kernel_cases.py. Each is called as a `Kernel`'s functions are, and may raise
NotImplementedError. The fastest that is right counts.

Compiling takes far longer than timing, so several processes compile at once, and take turns on the GPU.
"""

import itertools
import multiprocessing
import os
import runpy
from collections.abc import Callable
from multiprocessing.synchronize import Lock
from typing import Any

import torch
from command_line import parse_command_line
from graph_timing import CallGraph, as_list, count_sets, record, time_copy
from kernel_cases import CASES, KERNELS, Case, make_input

turn_on_gpu: Lock
peers: list[dict[str, Any]]


def compile_then_take_turn(graph: Any, inputs: list[Any]) -> Any:
    """The default backend. What follows it, autotuning included, has the GPU to itself."""
    compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
    turn_on_gpu.acquire()
    return compiled


def time_case(case: Case, compiled: Callable[..., Any]) -> dict[str, float]:
    kernel = KERNELS[case.kernel]
    matrix_bytes = case.rows * case.columns * case.dtype.itemsize
    count = count_sets(matrix_bytes)
    weights = [make_input("weight", case, torch.randn) for _ in range(kernel.weights)]
    inputs = [[make_input(kind, case, torch.randn) for kind in kernel.inputs] for _ in range(count)]
    sets = [[*each, *weights] for each in inputs]
    originals = [[each.clone() for each in one_set] for one_set in sets]
    times: dict[str, float] = {}
    routes = [("warpwise", kernel.ours), ("pytorch", kernel.pytorch), ("torch.compile", compiled)]
    routes += [(peer["NAME"], route) for peer in peers for route in peer["ROUTES"].get(case.kernel, [])]
    for name, function in routes:
        try:
            graph = CallGraph(function, sets)
        except NotImplementedError:
            continue
        nanoseconds = graph.nanoseconds_per_call()
        # Some calls write their inputs, so the check starts again from known values.
        for each, original in zip(itertools.chain(*sets), itertools.chain(*originals), strict=True):
            each.copy_(original)
        if kernel.is_right(graph.fresh_outputs(), originals, sets, graph.calls_per_set):
            times[name] = min(nanoseconds, times.get(name, nanoseconds))
        elif name == "warpwise":
            raise RuntimeError(f"{name} is wrong in {case}")
        else:
            print(f"A route of {name} is wrong in {case}, and is left out")
        del graph
    traffic = kernel.passes * matrix_bytes + sum(each.nbytes for each in as_list(kernel.ours(*sets[0])))
    return {"copy": time_copy(traffic, count), **times}


def measure(case: Case) -> list[str]:
    kernel = KERNELS[case.kernel]
    torch.compiler.reset()
    compiled = torch.compile(kernel.pytorch, backend=compile_then_take_turn, dynamic=False, fullgraph=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        compiled(*(make_input(kind, case, torch.empty) for kind in kernel.all_inputs))
        try:
            times = time_case(case, compiled)
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        finally:
            turn_on_gpu.release()
    name = f"{case.rows}x{case.columns}"
    print(
        f"{case.kernel:21} {name:13}", *(f"{who} {ns / 1000:8.2f}" for who, ns in times.items()), flush=True
    )
    return [f"{case.kernel},{name},{who},{ns:.1f}" for who, ns in times.items()]


def build(case: Case) -> None:
    """Ours builds on first use, which should not hold up the GPU."""
    kernel, small = KERNELS[case.kernel], Case(case.kernel, 1, 256, case.dtype)
    kernel.ours(*(make_input(kind, small, torch.zeros) for kind in kernel.all_inputs))
    torch.cuda.synchronize()


def start_worker(lock: Lock, peer_files: list[str]) -> None:
    global turn_on_gpu, peers
    peers = [runpy.run_path(file) for file in peer_files]
    turn_on_gpu = lock
    torch._dynamo.config.error_on_recompile = True


def main() -> None:
    arguments = parse_command_line(__doc__, KERNELS)
    cases = [case for case in CASES if case.kernel in (arguments.benchmarks or KERNELS)]
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with context.Pool(min(os.cpu_count() or 1, 12), start_worker, [context.Lock(), arguments.peer]) as pool:
        pool.map(build, {(case.kernel, case.dtype): case for case in cases}.values(), 1)
        measured = [line for lines in pool.imap(measure, cases) for line in lines]
    record(arguments.folder, measured)


if __name__ == "__main__":
    main()
