"""However a run ends, it is no false pass, and leaves no process or stale report.

usage: endings_test.py CHECKER
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from command import CHECKER, FOLDER, SOURCE, USUAL, CommandTest, build, check

LONG_LOOP = next(i for i, text in enumerate(SOURCE.read_text().splitlines(), 1) if "&far_total" in text)


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class Endings(CommandTest):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=FOLDER.name))
        self.report = self.folder / "report.json"
        self.program = build(*USUAL)

    def start(self, *arguments, **options):
        run = subprocess.Popen(
            [CHECKER, "--json", self.report, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "TMPDIR": str(self.folder)},
            # A shell has its background jobs ignore it.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )
        self.addCleanup(run.__exit__, None, None, None)
        self.addCleanup(run.kill)
        return run

    def expect_soon(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def written(self, key):
        return json.loads(self.report.read_text())[key]

    def write_clean_report(self):
        self.expect(check("--json", self.report, self.program), 0, "no findings")
        self.assertEqual((self.written("exit_status"), self.written("interruption")), (0, ""))

    def test_an_interruption_at_any_moment_is_no_pass(self):
        for attempt in range(20):
            number = (signal.SIGTERM, signal.SIGINT)[attempt % 2]
            run = self.start("--schedules=100000", f"--jobs={1 + attempt % 3}", self.program)
            run.stdout.readline()
            time.sleep(attempt / 1000)
            run.send_signal(number)
            errors = run.communicate(timeout=60)[1]
            self.assertEqual((run.returncode, self.written("exit_status")), (128 + number,) * 2, errors)
            self.assertRegex(errors, rf"stopped by {number.name}, with \d+ of 100000 schedules started")

    def test_a_program_that_ends_well_on_a_signal_is_no_pass(self):
        run = self.start("sh", "-c", "trap 'exit 0' TERM; echo; sleep 100 & wait")
        run.stdout.readline()
        run.terminate()
        self.assertIn("stopped by SIGTERM", run.communicate(timeout=60)[1])
        self.assertEqual(run.returncode, 143)

    def test_a_timeout_says_which_kernel_was_where(self):
        result = check("--timeout", 3, "--json", self.report, self.program, "long")
        where = rf"count_far\(\) had finished 0 of 3 blocks, and a warp was at .*tickets.cu:{LONG_LOOP}"
        self.expect(result, 124, rf"timeout of 3 s.*1 of 2 launched kernels finished.*\n.*{where}")
        self.assertRegex(self.written("running_kernels")[0], where)

    def test_a_timeout_keeps_findings_and_ends_a_program_that_ignores_it(self):
        script = 'trap "" TERM; "$0" race; sleep 1000'
        result = check("--timeout", 3, "--json", self.report, "sh", "-c", script, self.program)
        self.expect(result, 66, r"(?s)data-race.*stopped by the timeout.*findings? so far")
        self.assertEqual(self.written("running_kernels"), [])

    def test_a_pattern_that_matches_nothing(self):
        self.expect(
            check("--kernel", "renamed", self.program, "race"), 69, "renamed matches no kernel of the 2"
        )

    def test_checked_kernels_are_counted_apart(self):
        result = check("--kernel", "take_", "--json", self.report, self.program, "race")
        self.expect(result, 0, "2 kernels ran .*, 1 checked and 1 only run")
        self.assertEqual((self.written("kernels"), self.written("checked_kernels")), (2, 1))
        self.expect(check("--no-check", self.program), 0, "0 checked and 1 only run")

    def test_a_child_that_outlives_the_program_is_waited_for(self):
        for script in ('(sleep 0.3; "$0" race) & exit 0', """setsid -f sh -c 'sleep 0.3; "$0" race' "$0" """):
            for options in ([], ["--schedules=2", "--jobs=2"]):
                self.expect(check(*options, "sh", "-c", script, self.program), 66, "data-race")

    def test_a_child_that_never_ends_is_named_and_killed(self):
        result = check("sh", "-c", "sleep 1000 & echo $!")
        self.expect(result, 69, rf"left sleep \(process {result.stdout.strip()}\) running")
        self.assertTrue(has_ended(result.stdout.strip()))

    def test_a_child_with_a_fresh_environment_is_checked(self):
        python = [sys.executable, "-c"]
        prelude = "import os, subprocess, sys; racy = [sys.argv[1], 'race']; "
        large = "{f'V{i}': '' for i in range(9000)}"
        for starter in (
            ["sh", "-c", 'env -i "$0" race; true'],
            ["sh", "-c", """env -i LD_AUDIT= /bin/sh -c '"$0" race; true' "$0" """],
            ["sh", "-c", 'unset WARPWISE_CHECK_FOLDER; "$0" race; true'],
            [*python, prelude + "subprocess.run(racy, env={})"],
            [*python, prelude + "os.environ.clear(); os.system(f'\"{racy[0]}\" race')"],
            [*python, prelude + f"os.waitpid(os.posix_spawn(racy[0], racy, {large}), 0)"],
        ):
            with self.subTest(starter):
                self.expect(check(*starter, self.program), 66, "data-race")

    def test_a_child_that_cannot_start_keeps_its_error(self):
        self.expect(check("env", "-i", "/no/such/program"), 127, "No such file")
        self.expect(check("env", "-i", self.folder), 126, "Permission denied")

    def test_a_killed_checker_leaves_no_process_and_no_report(self):
        script = 'setsid sleep 1000 & echo $$ $!; exec "$0" long'
        for kill in (os.kill, os.killpg):
            self.write_clean_report()
            run = self.start("sh", "-c", script, self.program, start_new_session=True)
            processes = run.stdout.readline().split()
            self.assertEqual([has_ended(each) for each in processes], [False, False])
            self.expect_soon(lambda last=processes[1]: os.getsid(int(last)) == int(last))
            kill(run.pid, signal.SIGKILL)
            self.expect_soon(lambda watched=processes: all(map(has_ended, watched)))
            self.assertFalse(self.report.exists())

    def test_wrong_usage_leaves_no_report(self):
        for wrong in (["no-such-program"], ["--arch=70", "true"], ["--nonsense", "true"]):
            self.write_clean_report()
            self.expect(check("--json", self.report, *wrong), 64, ".")
            self.assertFalse(self.report.exists())

    def test_a_reader_that_leaves_costs_neither_report_nor_status(self):
        self.write_clean_report()
        run = self.start("sh", "-c", 'read go; "$0" race', self.program, stdin=subprocess.PIPE)
        for pipe in (run.stderr, run.stdout, run.stdin):
            pipe.close()
        self.assertEqual((run.wait(timeout=60), self.written("exit_status")), (66, 66))

    def test_no_input_is_written_over(self):
        source, link = self.folder / "k.cu", self.folder / "link"
        source.write_text("# mine")
        link.symlink_to(source)
        for arguments in (
            ["--json", source, source],
            ["--json", link, source],
            ["--sarif", source, source],
            ["--json", source, "--suppress", source, "true"],
            ["--json", source, "--write-suppressions", source, "true"],
            ["--json", source, "sh", source],
            ["--write-suppressions", source, source],
        ):
            with self.subTest(arguments):
                self.expect(check(*arguments), 64, "would write over .*k.cu")
                self.assertEqual(source.read_text(), "# mine")
        self.expect(check("--json", source), 64, "is required")
        self.assertEqual(source.read_text(), "# mine")

    def test_a_caller_that_holds_the_file_open_gets_each_report(self):
        self.report.touch()
        with self.report.open() as held:
            for program, status in ((self.program, 0), ("false", 1)):
                check("--json", self.report, program)
                held.seek(0)
                self.assertEqual(json.load(held)["exit_status"], status)
        self.assertEqual(list(self.folder.iterdir()), [self.report])

    def test_a_report_through_a_link_or_a_pipe(self):
        link = self.folder / "link"
        link.symlink_to(self.report)
        self.expect(check("--json", link, "false"), 1, "status 1")
        self.assertEqual((link.is_symlink(), self.written("exit_status")), (True, 1))
        self.assertEqual(
            json.loads(check("--no-check", "--json", "/dev/stdout", "true").stdout)["exit_status"], 0
        )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
