"""Makes autotuners run each configuration once, in every run, so that each one is checked.

Left alone, they would repeat a kernel for some milliseconds of simulated time, which can take hours.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .runtime import expect_success, library


def time_once(function: Callable[[], Any]) -> float:
    """In simulated milliseconds, which say little of a GPU's."""
    start, end, elapsed = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_float()

    def mark(event: ctypes.c_void_p) -> None:
        expect_success(library.cudaDeviceSynchronize())
        expect_success(library.cudaEventCreate(ctypes.byref(event)))
        expect_success(library.cudaEventRecord(event, None))
        expect_success(library.cudaEventSynchronize(event))

    try:
        mark(start)
        function()
        mark(end)
        expect_success(library.cudaEventElapsedTime(ctypes.byref(elapsed), start, end))
    finally:
        for each in filter(None, (start, end)):
            library.cudaEventDestroy(each)
    return elapsed.value


def replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Fails if there is nothing of that name, as the tuner would then go on as before."""
    setattr(owner, name, functools.wraps(getattr(owner, name))(replacement))


def tune_afresh(tuner: Any, key: Any, configurations: Any, try_all: Callable[[], None]) -> bool:
    """In place of a look for the winner of an earlier run."""
    try_all()
    return False


def adapt_triton_timers(testing: ModuleType) -> None:
    summarise = testing._summarize_statistics

    def timer_like(original: Callable[..., Any]) -> Callable[..., Any]:
        def time(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            for each in given.get("grad_to_none") or ():
                each.grad = None
            return summarise(
                [time_once(given["fn"])], given.get("quantiles"), given.get("return_mode", "mean")
            )

        return time

    for name in [each for each in vars(testing) if each.startswith("do_bench")]:
        replace(testing, name, timer_like(getattr(testing, name)))


def adapt_triton(autotuner: ModuleType) -> None:
    # Older versions keep no winners.
    if hasattr(autotuner.Autotuner, "check_disk_cache"):
        autotuner.Autotuner.check_disk_cache = tune_afresh


def adapt_inductor(benchmarking: ModuleType) -> None:
    def time(_: Any, _callable: Callable[[], Any], *args: Any, **kwargs: Any) -> Any:
        return [time_once(_callable)] if kwargs.get("return_mode") == "all" else time_once(_callable)

    for each in list(vars(benchmarking).values()):
        if inspect.isclass(each) and issubclass(each, benchmarking.Benchmarker):
            for name in {"benchmark_gpu", "benchmark_gpu_with_cuda_graph"} & vars(each).keys():
                setattr(each, name, time)


def adapt_quack(autotuner: ModuleType) -> None:
    replace(autotuner, "_gpu_warmup", lambda *args, **kwargs: None)
    # With no copies of the inputs to take turns with, it uses Triton's timer.
    replace(autotuner, "_clone_l2_rotate_inputs", lambda *args, **kwargs: (None, None))
    autotuner.Autotuner.check_disk_cache = tune_afresh


def adapt_cuda_tile(tune: ModuleType) -> None:
    from cuda.tile import launch

    def measure(candidate: Any, stream: Any, _: int) -> None:
        arguments = candidate.get_args()
        candidate._add_sample(
            1000 * time_once(lambda: launch(stream, candidate.grid, candidate.kernel, arguments))
        )

    replace(tune._TimingCandidate, "warmup", lambda *args: None)
    replace(tune._TimingCandidate, "run_benchmark", measure)
    replace(tune._TimingCandidate, "converged", lambda candidate: True)


def adapt_flashinfer(autotuner: ModuleType) -> None:
    def measure(
        tuner: Any,
        runner: Any,
        inputs: Any,
        tactic: Any,
        tuning_config: Any,
        input_tensor_batches: Any = None,
        **kwargs: Any,
    ) -> float:
        return time_once(lambda: runner(inputs, tactic=tactic, **kwargs))

    replace(autotuner.AutoTuner, "_profile_single_kernel", measure)
