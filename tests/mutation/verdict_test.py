"""What the mutation test counts as a caught mutant. A script stands in for the checker."""

import contextlib
import io
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import mutation_test

MUTANT = ("a mutant", "warpwise/core.cuh", "// mutated")
# The checker's seventh argument is the program, which lies beside the headers that it was built from.
SCRIPT = """#!/bin/sh
if grep -q '// mutated' "$(dirname "$7")/include/warpwise/core.cuh"; then {on_mutant}; else {on_control}; fi
"""


def run_with_checker(on_mutant, on_control="exit 0"):
    """The mutation test's exit status, and what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        checker = Path(folder, "checker")
        checker.write_text(SCRIPT.format(on_mutant=on_mutant, on_control=on_control))
        checker.chmod(0o755)
        Path(folder, "support").mkdir()
        Path(folder, "support/check_codegen.py").touch()
        with (
            mock.patch.multiple(
                mutation_test,
                mutants=lambda: [MUTANT],
                output_of=lambda *command: "",
                SUITES={"group/groups": ""},
                TESTS=Path(folder),
                TIME_LIMIT_SECONDS=2,
            ),
            contextlib.redirect_stdout(io.StringIO()) as printed,
        ):
            return mutation_test.main(checker), printed.getvalue()


class Verdicts(unittest.TestCase):
    def assert_counts(self, on_mutant, caught):
        status, printed = run_with_checker(on_mutant)
        self.assertIn(f"{caught} of 1 mutants were caught", printed)
        self.assertEqual(status, 1 - caught)

    def test_a_finding_or_a_failed_test_catches_a_mutant(self):
        self.assert_counts("exit 66", 1)
        self.assert_counts("exit 1", 1)

    def test_a_pass_does_not(self):
        self.assert_counts("exit 0", 0)

    def test_a_timeout_does_not(self):
        self.assert_counts("exec sleep 90", 0)

    def test_a_run_that_was_killed_or_not_checked_does_not(self):
        for ending in ("kill -KILL $$", "exit 69", "exit 64"):
            with self.subTest(ending):
                self.assert_counts(ending, 0)

    def test_a_later_test_may_catch_what_timed_out(self):
        verdict = mutation_test.verdict_of([("slow", 124), ("strict", 66)])
        self.assertEqual(verdict.caught_by, "strict")

    def test_the_unchanged_headers_must_pass_in_time(self):
        status, printed = run_with_checker("exit 66", on_control="exit 124")
        self.assertEqual(status, 1)
        self.assertIn("UNDECIDED", printed)


if __name__ == "__main__":
    unittest.main()
