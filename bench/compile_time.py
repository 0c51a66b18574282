#!/usr/bin/env python3
"""Prints what including <warpwise/warpwise.cuh> adds to the compilation of an empty kernel."""

import resource
import subprocess
import tempfile
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent.parent / "include"
KERNEL = "__global__ void empty() {}\n"
ROUNDS = 15


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compile_seconds(source: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.cu").write_text(source)
        before = children_cpu_seconds()
        subprocess.run(["nvcc", "-c", "-arch=sm_90", f"-I{INCLUDE}", "empty.cu"], cwd=folder, check=True)
        return children_cpu_seconds() - before


def main() -> None:
    included = "#include <warpwise/warpwise.cuh>\n" + KERNEL
    rounds = [(compile_seconds(KERNEL), compile_seconds(included)) for _ in range(ROUNDS)]
    bare, full = (min(times) for times in zip(*rounds, strict=True))
    print(
        f"CPU seconds, best of {ROUNDS}: nothing {bare:.2f}, warpwise.cuh {full:.2f}, ratio {full / bare:.2f}"
    )


if __name__ == "__main__":
    main()
