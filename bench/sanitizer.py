"""Runs compute-sanitizer's tools on the wrong kernels of tests/checker/findings that end on a GPU.

usage: sanitizer.py SCENARIOS_PROGRAM RESULTS_FILE
"""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
SCENARIOS = """missing_block_barrier scratch_reused shuffle_is_no_barrier plain_read_of_atomic relaxed_write
narrow_release release_without_barrier two_streams read_before_wait stale_load barrier_before_wait
source_rewritten refill_without_fence fence_in_empty_loop rewritten_under_store unwritten_tail
shuffle_from_absent_lane other_halfs_mask all_initialise shared_id block_has_left past_the_end
sum_of_unwritten_tail unwritten_through_memcpy counters_not_cleared pool_memory_freed_in_use
freed_in_other_stream used_before_allocation pageable_copy_not_landed volatile_behind_narrow_fence
write_after_unlock result_read_before_copy source_refilled_under_copy managed_read_too_soon
kernel_signals_with_no_fence"""


def reports(program: str, scenario: str, tool: str) -> bool:
    options = ["--track-stream-ordered-races=all"] if tool == "memcheck" else []
    command = ["compute-sanitizer", f"--tool={tool}", *options, program, scenario, "wrong"]
    output = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    summary = re.search(r"SUMMARY: (\d+)", output)
    if not summary:
        raise RuntimeError(f"{' '.join(command)} gave no summary:\n{output}")
    return summary[1] != "0"


def main(program: str, results: str) -> None:
    def row(scenario: str) -> str:
        return f"{scenario},{' '.join(tool for tool in TOOLS if reports(program, scenario, tool))}"

    with ThreadPoolExecutor(8) as pool:
        lines = ["scenario,reported_by", *pool.map(row, SCENARIOS.split())]
    print(*lines, sep="\n")
    Path(results).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
