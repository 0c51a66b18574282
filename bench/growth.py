"""Measures how the CPU time of warpwise-check grows when a workload of growth.cu gets ten times as large.

usage: growth.py CHECKER PROGRAM [RESULTS_FILE]

It fails if any workload grows much faster than its size. With no results file it is a quick test,
which measures a workload again only if that seems to fail.
"""

import subprocess
import sys
from pathlib import Path

FACTOR = 10
# Growth in step gives 10, and growth with the square gives 100. Caches and logarithms add to the first.
LARGEST_RATIO = 25
RUNS = 5


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def least_seconds(command: list[str], count: int, is_quick: bool) -> tuple[float, float]:
    """At the count, and at ten times the count."""
    small = large = float("inf")
    for _ in range(RUNS):
        small = min(small, float(output_of(*command, str(count))))
        large = min(large, float(output_of(*command, str(FACTOR * count))))
        if is_quick and large <= LARGEST_RATIO * small:
            break
    return small, large


def main(checker: str, program: str, results: str = "") -> int:
    lines = ["workload,count,seconds,seconds_at_ten_times,ratio"]
    too_steep = []
    for workload, count in map(str.split, output_of(checker, "--no-check", program).splitlines()):
        small, large = least_seconds([checker, "--jobs=1", program, workload], int(count), not results)
        lines.append(f"{workload},{count},{small:.4f},{large:.4f},{large / small:.1f}")
        print(lines[-1], flush=True)
        if large > LARGEST_RATIO * small:
            too_steep.append(workload)
    if results:
        Path(results).write_text("\n".join(lines) + "\n")
    if too_steep:
        print("these grow faster than their size:", *too_steep)
    return 1 if too_steep or len(lines) == 1 else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
