"""Times the host's work in one call of an operator from Python, with no graph, beside PyTorch's own."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import kernel_cases
import torch
from graph_timing import as_list, record
from sampling_checks import DrawCheck
from torch import Tensor
from torch.nn import functional

ROWS, COLUMNS, VOCABULARY = 8, 4096, 151936
LOOPS, CALLS = 5, 300
EPSILON = kernel_cases.EPSILON
ops = torch.ops.warpwise


@dataclass
class Call:
    ours: Callable[[], Any]
    # Where PyTorch has no one operator for the job, this is its rms_norm.
    pytorch: Callable[[], Any]
    is_right: Callable[[list[Tensor]], bool]


def calls() -> dict[str, Call]:
    case = kernel_cases.Case("", ROWS, COLUMNS)
    x, residual, weight, bias = (
        kernel_cases.make_input(kind, case, torch.randn) for kind in ("uneven",) * 2 + ("weight",) * 2
    )
    logits, seeds = 3 * torch.randn(ROWS, VOCABULARY, device="cuda"), torch.arange(ROWS, device="cuda")
    shape = (COLUMNS,)

    def check(kernel: str, *inputs: Tensor) -> Callable[[list[Tensor]], bool]:
        return lambda outputs: kernel_cases.KERNELS[kernel].has_right_outputs(outputs, *inputs)

    def rms_norm() -> Tensor:
        return functional.rms_norm(x, shape, weight, EPSILON)

    return {
        "rms_norm": Call(lambda: ops.rms_norm(x, weight, EPSILON), rms_norm, check("rms_norm", x, weight)),
        "layer_norm": Call(
            lambda: ops.layer_norm(x, weight, bias, EPSILON),
            lambda: functional.layer_norm(x, shape, weight, bias, EPSILON),
            check("layer_norm", x, weight, bias),
        ),
        "softmax": Call(lambda: ops.softmax(x), lambda: torch.softmax(x, -1), check("softmax", x)),
        "add_rms_norm_fp8": Call(
            lambda: ops.add_rms_norm_fp8(x, residual, weight, EPSILON),
            rms_norm,
            check("add_rms_norm_fp8", x, residual, weight),
        ),
        "sample": Call(
            lambda: ops.sample(logits, seeds, seeds, 1.0, 50, 0.9),
            rms_norm,
            lambda outputs: DrawCheck(logits, 50, 0.9)(outputs, True),
        ),
    }


def nanoseconds_of_one_loop(function: Callable[[], Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    for _ in range(CALLS):
        function()
    return (time.perf_counter_ns() - start) / CALLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the results are kept")
    folder = parser.parse_args().folder
    measured = []
    for name, call in calls().items():
        # The loops take turns, so that a change in the host's speed meets both.
        loops = [
            [nanoseconds_of_one_loop(each) for each in (call.ours, call.pytorch)] for _ in range(1 + LOOPS)
        ]
        ours, pytorch = (min(each) for each in zip(*loops[1:], strict=True))
        if not call.is_right(as_list(call.ours())):
            raise RuntimeError(f"{name} is wrong")
        print(
            f"{name:18} warpwise {ours / 1000:6.2f} pytorch {pytorch / 1000:6.2f} ratio {ours / pytorch:.2f}"
        )
        measured += [f"eager_call,{name},warpwise,{ours:.1f}", f"eager_call,{name},pytorch,{pytorch:.1f}"]
    record(folder, measured)


if __name__ == "__main__":
    main()
