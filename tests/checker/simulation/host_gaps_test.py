"""What the watch of the host's memory cannot see is a gap, and a program's real crashes stay its own.

usage: host_gaps_test.py CHECKER SCENARIOS

findings_test.py runs the twins of these scenarios, which are in findings/host_system.cu.
"""

import json
import signal
import subprocess
import sys
import tempfile
import unittest

CHECKER, SCENARIOS = sys.argv[1:3]

WITH_FAULTHANDLER = r"""
import ctypes, faulthandler, sys
from ctypes import byref, c_size_t, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel, pinned = (c_void_p() for _ in range(4))
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
ptx = b".version 8.0\n.target sm_90\n.address_size 64\n.entry idle() { ret; }"
assert cuda.cuModuleLoadData(byref(module), ptx) == 0
assert cuda.cuModuleGetFunction(byref(kernel), module, b"idle") == 0
assert cuda.cuMemAllocHost_v2(byref(pinned), c_size_t(4096)) == 0
assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
faulthandler.enable()
values = (ctypes.c_int * 1024).from_address(pinned.value)
for i in range(1024):
    values[i] = i
print("the sum is", sum(values), file=sys.stderr, flush=True)
if sys.argv[1] == "crash":
    ctypes.string_at(8)
"""


def run(*command):
    with tempfile.NamedTemporaryFile() as report:
        ended = subprocess.run([CHECKER, "--json", report.name, *command], capture_output=True, text=True)
        with open(report.name) as written:
            return json.load(written), ended.stderr


class HostGaps(unittest.TestCase):
    def test_gap_is_noted_only_when_work_uses_unwatched_memory(self):
        for name, gap in [
            ("registered_stack_is_used", "pages of a stack"),
            ("registered_memory_is_shared_with_child", "other processes"),
            ("busy_page_is_used_by_later_work", "used heavily"),
        ]:
            with self.subTest(name):
                report, text = run(SCENARIOS, name, "wrong")
                self.assertEqual([gap in each for each in report["gaps"]], [True], text)
                self.assertEqual(report["exit_status"], 69, text)
                self.assertEqual(run(SCENARIOS, name, "fixed")[0]["gaps"], [])

    def test_crash_ends_the_program(self):
        for name, has_handler in [("crash_beside_closed_pages", False), ("crash_in_own_handler", True)]:
            with self.subTest(name):
                report, text = run(SCENARIOS, name, "wrong")
                self.assertEqual(report["program_status"], 128 + signal.SIGSEGV, text)
                self.assertEqual(text.count("the program's handler ran"), has_handler, text)

    def test_pythons_faulthandler(self):
        for ending, status in [("exit", 0), ("crash", 128 + signal.SIGSEGV)]:
            with self.subTest(ending):
                report, text = run(sys.executable, "-c", WITH_FAULTHANDLER, ending)
                self.assertIn("the sum is 523776", text)
                self.assertEqual(report["program_status"], status, text)
                self.assertEqual("Fatal Python error: Segmentation fault" in text, status != 0, text)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
