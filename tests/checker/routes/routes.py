"""What the tests of every route share. Their first argument is the checker."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKER = Path(sys.argv[1]).resolve()
KERNEL = HERE / "rotate.cuh"


def racing_lines(source):
    return [str(i) for i, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(" races")]


class Route(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def check(self, *arguments):
        return subprocess.run([CHECKER, *arguments], capture_output=True, text=True, cwd=self.folder)

    def expect(self, result, status, pattern):
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        self.assertRegex(result.stdout + result.stderr, pattern)

    def expect_route(self, *command, source=None, kind="data-race"):
        """The command's last argument is `careful` or `racy`. The finding gives its line in `source`."""
        careful = self.check(*command, "careful")
        self.expect(careful, 0, "[1-9][0-9]* kernels? ran to the end.*no findings")
        self.assertEqual(careful.stdout.splitlines()[-1], "1 0")
        racy = self.check(*command, "racy")
        self.expect(racy, 66, rf"(?s){kind}.*rotate_values(?!\[)")
        if source:
            self.assertIn(f"{source.name}:{racing_lines(source)[0]}\n", racy.stderr)
