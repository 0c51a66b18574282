"""Prints how much faster warpwise-check is with more jobs, on checked kernels of 1024 x 4096 f32."""

import argparse
import statistics
import subprocess

WORKLOADS = ("rms_norm", "ww_rms_norm", "ww_softmax")
ROWS = 1024


def kernel_seconds(command: list[str], workload: str) -> float:
    """The best of three launches. A wrong result or a finding is an error."""
    run = subprocess.run([*command, workload, str(ROWS)], capture_output=True, text=True, check=True)
    return float(run.stdout.split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checker")
    parser.add_argument("program", help="warpwise-simulator-bench")
    parser.add_argument("jobs", type=int, nargs="+", help="the counts to compare with 1")
    parser.add_argument("--repeats", type=int, default=9)
    chosen = parser.parse_args()

    commands = {str(jobs): [chosen.checker, f"--jobs={jobs}", chosen.program] for jobs in (1, *chosen.jobs)}
    print("workload,jobs,best_seconds,median_seconds,speed_up_of_best,speed_up_of_median")
    for workload in WORKLOADS:
        times: dict[str, list[float]] = {name: [] for name in commands}
        # In turns, so that other load on the machine falls on all alike.
        for _ in range(chosen.repeats):
            for name, command in commands.items():
                times[name].append(kernel_seconds(command, workload))
        for name, seconds in times.items():
            best, median = min(seconds), statistics.median(seconds)
            speed_ups = f"{min(times['1']) / best:.2f},{statistics.median(times['1']) / median:.2f}"
            print(f"{workload},{name},{best:.4f},{median:.4f},{speed_ups}", flush=True)


if __name__ == "__main__":
    main()
