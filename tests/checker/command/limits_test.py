"""A run ends, in bounded memory, and a seed replays under load. docs/checker-limits.md has the limits.

usage: limits_test.py CHECKER PROGRAM
"""

import json
import os
import resource
import signal
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CHECKER, PROGRAM = sys.argv[1:3]
SOURCE = Path(__file__).with_name("limits.cu").read_text().splitlines()


@dataclass
class Run:
    status: int
    text: str
    report: dict
    megabytes: float
    cpu_seconds: float


def run(name, *options, limits=(), meanwhile=None):
    def set_limits():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for which, value in limits:
            resource.setrlimit(which, (value, value))

    command = [CHECKER, "--json=/dev/stdout", "--timeout=300", *options, PROGRAM, name]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(command, preexec_fn=set_limits, start_new_session=True, **pipes) as started,
        ThreadPoolExecutor() as readers,
    ):
        # A long report would fill its pipe.
        output, errors = readers.submit(started.stdout.read), readers.submit(started.stderr.read)
        while True:
            ended, status, used = os.wait4(started.pid, os.WNOHANG if meanwhile else 0)
            if ended:
                break
            meanwhile(started.pid)
        report, text = json.loads(output.result() or "{}"), errors.result()
    cpu_seconds = used.ru_utime + used.ru_stime
    return Run(os.waitstatus_to_exitcode(status), text, report, used.ru_maxrss / 1000, cpu_seconds)


class Limits(unittest.TestCase):
    def expect(self, result, status, pattern):
        self.assertEqual(result.status, status, result.text)
        self.assertRegex(result.text, pattern)

    def test_endless_loops_end_with_their_line(self):
        for name, mark in [("counts", "counts its"), ("stores", "stores its"), ("tries", "tries a lock")]:
            with self.subTest(name):
                result = run(name)
                self.expect(result, 66, "endless-loop: ")
                lines = {site["lines"][0]["line"] for site in result.report["findings"][0]["sites"]}
                self.assertTrue(all(mark in SOURCE[line - 1] for line in lines), result.text)
                self.assertLess(len(result.report["findings"][0]["sites"]), 5)
                self.assertLess(result.cpu_seconds, 30)

    def test_long_work_is_not_cut_short(self):
        for name in [
            "counts-in-memory",
            "computes",
            "waits-for-sleeper",
            "waits-for-blocks",
            "waits-for-host",
            "offers-to-warp",
            "offers-to-lane",
        ]:
            with self.subTest(name):
                self.expect(run(name), 0, "no findings")

    def test_memory_follows_what_is_touched(self):
        for name, megabytes in [("sparse", 160), ("spaced", 80), ("add", 325), ("deep", 160)]:
            with self.subTest(name):
                result = run(name, "--jobs=2")
                self.expect(result, 0, "no findings")
                self.assertLess(result.megabytes, megabytes)

    def test_endless_recursion_is_found_early(self):
        for name in ["recursion", "recursion-in-step"]:
            with self.subTest(name):
                result = run(name)
                self.expect(result, 66, "stack-overflow: ")
                self.assertLess(result.megabytes, 600)

    def test_want_of_memory_is_a_message(self):
        self.expect(run("greedy", limits=[(resource.RLIMIT_AS, 1 << 30)]), 69, "has run out of memory")

    def test_want_of_disk_is_a_message(self):
        # The run's settings fit in such a file, and its findings do not.
        self.expect(run("lucky", limits=[(resource.RLIMIT_FSIZE, 1200)]), 69, "results were lost.*TMPDIR")
        self.expect(run("lucky", limits=[(resource.RLIMIT_FSIZE, 10)]), 69, "cannot use .*TMPDIR")

    def test_host_races_without_debug_information(self):
        self.expect(run("host-race"), 66, r"the host writes it, at limits\+0x.*\n.*build with -g")
        self.expect(run("host-race", "--ignore=host-race"), 0, "no findings")
        for name in ["partly-registered", "busy-host"]:
            self.expect(run(name), 66, "host-race: the host writes")

    def test_seed_replays_under_load(self):
        def stall(group):
            os.killpg(group, signal.SIGSTOP)
            time.sleep(0.03)
            os.killpg(group, signal.SIGCONT)
            time.sleep(0.001)

        for seed in ["--seed=0", "--seed=3"]:
            calm = run("lucky", seed)
            self.expect(calm, 66, r"data-race: (.*\n)+.*\(stream \d, launch \d\)")
            for _ in range(3):
                self.assertEqual(
                    run("lucky", seed, meanwhile=stall).report["findings"], calm.report["findings"]
                )


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
