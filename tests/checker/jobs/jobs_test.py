"""The number of jobs changes nothing but the time. usage: jobs_test.py CHECKER WORKLOADS"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from typing import NamedTuple

CHECKER, WORKLOADS = sys.argv[1:3]
JOBS = (1, 2, 7)
SEEDS = range(6)
PATIENCE = 120


class Run(NamedTuple):
    status: int
    output: str
    errors: str
    report: dict


def check(*arguments, **options):
    """Returns all that must not depend on the jobs, and the threads that each process had."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with tempfile.NamedTemporaryFile() as report:
        command = [CHECKER, "--json", report.name, *map(str, arguments)]
        done = subprocess.run(command, text=True, timeout=PATIENCE, **options)
        threads = re.compile(r"^threads (\d+)\n", re.M)
        run = Run(done.returncode, threads.sub("", done.stdout), done.stderr, json.load(report))
        return run, [int(each) for each in threads.findall(done.stdout)]


class Blocks(unittest.TestCase):
    def runs_alike(self, workload, kinds=(), *options):
        """Returns a run for each seed."""
        runs, most_threads = [], 0
        for seed in SEEDS:
            results = [check("--jobs", jobs, "--seed", seed, *options, WORKLOADS, workload) for jobs in JOBS]
            first = results[0][0]
            self.assertEqual(first.status, 66 if kinds else 0, first.errors)
            causes = first.report["findings"]
            found = {each["kind"] for cause in causes for each in (cause, *cause["same_cause"])}
            self.assertEqual(found, set(kinds))
            for jobs, (run, threads) in zip(JOBS, results, strict=True):
                self.assertEqual(run, first, f"--jobs {jobs} --seed {seed}")
                self.assertLessEqual(max(threads, default=0), jobs)
                most_threads = max([most_threads, *threads])
            runs.append(first)
        if not any(each["fatal"] for each in runs[0].report["findings"]):
            self.assertGreater(most_threads, 2, "no other thread helped, so the comparison shows nothing")
        return runs

    def expect_outputs(self, runs, different):
        self.assertEqual(len({run.output for run in runs}), different)

    def test_correct_kernels_give_one_result(self):
        for workload in ("clean", "chain", "rounding"):
            with self.subTest(workload):
                self.expect_outputs(self.runs_alike(workload), 1)

    def test_only_the_seed_orders_atomics_and_printing(self):
        for workload in ("atomic", "talk"):
            with self.subTest(workload):
                self.expect_outputs(self.runs_alike(workload), len(SEEDS))

    def test_only_the_seed_decides_who_wins_a_race(self):
        self.expect_outputs(self.runs_alike("racy", ["data-race"]), len(SEEDS))
        self.expect_outputs(self.runs_alike("racy", [], "--no-check"), len(SEEDS))

    def racers_in(self, workload, *options):
        """The blocks and threads of the only race, and how often it was seen, for each seed."""
        for run in self.runs_alike(workload, ["data-race"], *options):
            (finding,) = run.report["findings"]
            sites = sorted((site["block"][0], site["thread"][0]) for site in finding["sites"])
            yield sites, finding["count"]

    def test_a_single_race_between_blocks_is_found(self):
        for racers in self.racers_in("one_race"):
            self.assertEqual(racers, ([(200, 5), (201, 5)], 1))
        # With few SMs, the early blocks have gone before the last one starts.
        for racers in self.racers_in("distant_race", "--sms=2"):
            self.assertEqual(racers, ([(3, 60), (299, 63)], 1))
        for (reader, writer), _ in self.racers_in("late_writer", "--sms=2"):
            self.assertEqual((reader[1], writer), (9, (299, 63)))

    def test_races_in_shared_memory_and_past_a_flag(self):
        self.runs_alike("shared_race", ["data-race", "unwritten-shared"])
        self.runs_alike("unfenced_chain", ["data-race"])

    def test_the_same_fault_comes_first(self):
        self.runs_alike("overflow", ["out-of-bounds"])

    def test_a_deadlock_does_not_wait_for_workers_as_for_host_threads(self):
        self.runs_alike("broken_chain", ["deadlock"], "--host-wait", 10 * PATIENCE)

    def test_workers_survive_a_fork_and_take_no_signals(self):
        for workload in ("fork", "signal"):
            with self.subTest(workload):
                self.expect_outputs(self.runs_alike(workload), 1)

    def test_the_default_is_the_cores_that_may_be_used(self):
        one_core = {min(os.sched_getaffinity(0))}
        _, threads = check(WORKLOADS, "clean", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
        self.assertEqual(threads, [1])
        (threads,) = check(WORKLOADS, "clean")[1]
        self.assertLessEqual(threads, len(os.sched_getaffinity(0)))
        # Only the command knows a container's quota.
        usage = subprocess.run([CHECKER, "--help"], capture_output=True, text=True).stdout
        default = int(re.search(r"--jobs .*?\[1 - 1024\]\W+(\d+)", usage)[1])
        self.assertIn(threads, range(min(default, 2), default + 1))


class Schedules(unittest.TestCase):
    # The workload's digest tells a script which seed it has.
    DIGEST = 'digest=$("$0" atomic | grep digest); '

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def script(self, text, *options, **streams):
        return check(*options, "sh", "-c", text, WORKLOADS, cwd=self.folder, **streams)[0]

    def digest_of(self, seed):
        return check("--seed", seed, WORKLOADS, "atomic")[0].output.strip()

    def expect_gone(self, process):
        state = Path(f"/proc/{process}/stat")
        for _ in range(1000):
            try:
                if state.read_text().rpartition(") ")[2].startswith("Z"):
                    return
            except OSError:
                return
            time.sleep(0.01)
        self.fail(f"process {process} was left running")

    def test_output_and_report_are_those_of_one_after_another(self):
        text = 'echo first; echo second >&2; "$0" racy; echo third >&2; "$0" talk'
        for errors in (subprocess.PIPE, subprocess.STDOUT):
            runs = [self.script(text, "--schedules=5", f"--jobs={jobs}", stderr=errors) for jobs in JOBS]
            self.assertEqual((runs[0].status, runs[0].report["kernels"]), (66, 10))
            self.assertEqual(runs, [runs[0]] * len(JOBS))

    def test_they_overlap_only_on_request(self):
        alone = "mkdir busy && sleep 0.1 && rmdir busy"
        self.assertEqual(self.script(alone, "--allow-unchecked", "--schedules=4").status, 0)
        meet = 'touch $$; until [ "$(ls | wc -l)" = 3 ]; do sleep 0.01; done'
        self.assertEqual(self.script(meet, "--allow-unchecked", "--schedules=3", "--jobs=3").status, 0)

    def test_they_share_the_jobs(self):
        _, threads = check("--schedules=2", "--jobs=4", WORKLOADS, "clean")
        self.assertEqual(threads, [2, 2])

    def test_input_goes_to_the_first(self):
        runs = [self.script("wc -c", "--schedules=3", f"--jobs={jobs}", input="abc") for jobs in JOBS]
        self.assertEqual({run.output for run in runs}, {"3\n0\n0\n"})

    def test_the_first_that_fails_is_the_last_that_counts(self):
        first, second = self.digest_of(0), self.digest_of(1)
        text = f"""{self.DIGEST} echo $digest; case $digest in
            "{first}") ;;
            "{second}") until [ -s sleeper ]; do sleep 0.01; done; exit 3 ;;
            *) "$0" racy; sleep 1000 & echo $! >sleeper; wait ;;
        esac"""
        run = self.script(text, "--schedules=3", "--jobs=3")
        self.assertEqual((run.status, run.output, run.report["schedules"]), (3, f"{first}\n{second}\n", 2))
        self.expect_gone(int((self.folder / "sleeper").read_text()))
        self.assertEqual(run, self.script(text, "--schedules=3", "--jobs=1"))

    def test_a_signal_ends_them_all(self):
        command = [CHECKER, "--schedules=9", "--jobs=3", "sh", "-c", "touch $$; exec sleep 1000"]
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL) as checker:
            deadline = time.monotonic() + PATIENCE
            while len(os.listdir(self.folder)) < 3 and time.monotonic() < deadline:
                time.sleep(0.01)
            checker.terminate()
            self.assertEqual(checker.wait(PATIENCE), 128 + signal.SIGTERM)
        self.assertEqual(len(os.listdir(self.folder)), 3)
        for process in os.listdir(self.folder):
            self.expect_gone(process)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
