"""Times the ready kernels beside eager PyTorch, torch.compile and a device copy, in CUDA graphs.

usage: kernels.py RESULTS_FOLDER [BENCHMARK...]

Compiling takes far longer than timing, so several processes compile at once, and take turns on the GPU.
"""

import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.synchronize import Lock
from pathlib import Path
from typing import Any

import torch
from graph_timing import as_list, count_sets, record, time_calls
from kernel_cases import CASES, KERNELS, Case, make_input

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples/pytorch"))
import native
import warpwise_ops  # noqa: F401

turn_on_gpu: Lock


def time_copy(traffic: int, count: int) -> float:
    """A copy that reads and writes `traffic` bytes in all."""
    buffers = torch.randint(256, (count, 2, -(-traffic // 1024) * 512), dtype=torch.uint8, device="cuda")
    return time_calls(lambda to, source: [to.copy_(source)[:0]], [list(pair) for pair in buffers])[0]


def compile_then_take_turn(graph: Any, inputs: list[Any]) -> Any:
    """The default backend. What follows it, autotuning included, has the GPU to itself."""
    compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
    turn_on_gpu.acquire()
    return compiled


def time_case(case: Case, compiled: Callable[..., Any]) -> dict[str, float]:
    kernel = KERNELS[case.kernel]
    matrix_bytes = case.rows * case.columns * case.dtype.itemsize
    count = count_sets(matrix_bytes)
    weights = [make_input("weight", case, torch.randn)] * kernel.has_weight
    times = {}
    for name, function in {
        "warpwise": kernel.ours,
        "pytorch": kernel.pytorch,
        "torch.compile": compiled,
    }.items():
        # Fresh for each, since some calls write their inputs.
        inputs = [[make_input(kind, case, torch.randn) for kind in kernel.inputs] for _ in range(count)]
        sets = [[*each, *weights] for each in inputs]
        times[name], outputs = time_calls(function, sets)
        if not kernel.is_right(outputs, *map(torch.stack, zip(*inputs, strict=True)), *weights):
            if name == "warpwise":
                raise RuntimeError(f"{name} is wrong in {case}")
            print(f"{name} is wrong in {case}, and is left out")
            del times[name]
        del outputs
    traffic = kernel.passes * matrix_bytes + sum(each.nbytes for each in as_list(kernel.ours(*sets[0])))
    return {"copy": time_copy(traffic, count), **times}


def measure(case: Case) -> list[str]:
    kernel = KERNELS[case.kernel]
    kinds = [*kernel.inputs, *["weight"] * kernel.has_weight]
    torch.compiler.reset()
    compiled = torch.compile(kernel.pytorch, backend=compile_then_take_turn, dynamic=False, fullgraph=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        compiled(*(make_input(kind, case, torch.empty) for kind in kinds))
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


def start_worker(lock: Lock) -> None:
    global turn_on_gpu
    turn_on_gpu = lock
    torch._dynamo.config.error_on_recompile = True
    native.library()


def main(folder: str, *chosen: str) -> None:
    cases = [case for case in CASES if not chosen or case.kernel in chosen]
    if unknown := set(chosen) - set(KERNELS):
        sys.exit(f"no kernel is called {', '.join(unknown)}; there are: {' '.join(KERNELS)}")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    native.library()
    context = multiprocessing.get_context("spawn")
    with context.Pool(min(os.cpu_count() or 1, 12), start_worker, [context.Lock()]) as pool:
        measured = [line for lines in pool.imap(measure, cases) for line in lines]
    record(folder, measured)


if __name__ == "__main__":
    main(*sys.argv[1:])
