"""Measures warpwise-check on one core of this CPU. usage: simulator.py CHECKER PROGRAM RESULTS_FILE"""

import subprocess
import sys
import time
from pathlib import Path

CASES = {
    "rms_norm": (1024, 10240),
    "blocks": (10_000, 100_000),
    "threads": (2**20, 10 * 2**20),
    "flag_chain": (2048, 20480),
    "tiles": (512, 1024),
    "wmma": (512, 1024),
}
MODES = {"no_check": ["--no-check"], "checked": []}


def run(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def start_up_seconds(*command: str) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def main(checker: str, program: str, results: str) -> None:
    start_up = min(start_up_seconds(checker, program, "blocks", "1") for _ in range(10))
    lines = [
        "workload,size,mode,seconds,times_plain_loop,peak_megabytes",
        f"start_up,1,checked,{start_up:.4f},,",
    ]
    for workload, sizes in CASES.items():
        for mode, options in MODES.items():
            for size in sizes:
                seconds, plain, megabytes = map(
                    float, run(checker, "--jobs=1", *options, program, workload, str(size)).split()
                )
                ratio = f"{seconds / plain:.1f}" if plain else ""
                lines.append(f"{workload},{size},{mode},{seconds:.4f},{ratio},{megabytes:.0f}")
    print(*lines, sep="\n")
    Path(results).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
