"""What the tests of the command share. Their first argument is the checker."""

import functools
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from toolkit import NVCC, output_of

CHECKER = sys.argv[1]
SOURCE = Path(__file__).with_name("tickets.cu")
FOLDER = tempfile.TemporaryDirectory(prefix="with spaces é ")
USUAL = ("-cudart=shared", "-lineinfo", "-arch=compute_80")


@functools.cache
def build(*flags, source=SOURCE):
    program = Path(FOLDER.name, f"program{build.cache_info().currsize}")
    output_of(NVCC, *flags, source, "-o", program.name, folder=program.parent)
    return str(program)


def check(*arguments):
    environment = {**os.environ, "CUDACXX": NVCC}
    return subprocess.run([CHECKER, *map(str, arguments)], capture_output=True, text=True, env=environment)


class CommandTest(unittest.TestCase):
    def expect(self, result, status, pattern):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr, pattern)
