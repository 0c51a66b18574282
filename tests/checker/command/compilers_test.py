"""Compilers that the program starts, and the cache of what they build. usage: compilers_test.py CHECKER"""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from command import CommandTest, check
from toolkit import NVCC

# It builds a kernel unless its own cache has it, and deletes the source before the kernel runs.
PROGRAM = """
import ctypes, os, subprocess, sys, tempfile
nvcc, built, *flags = sys.argv[1:]
if not os.path.exists(built):
    with tempfile.TemporaryDirectory() as folder:
        with open(folder + "/made.cu", "w", newline="\\r\\n") as source:
            source.write('extern "C" __global__ void fill(int* place) {\\n  *place = threadIdx.x;  // é\\n}')
        command = [nvcc, *flags, folder + "/made.cu", "-o", built]
        subprocess.run(command, env={"PATH": os.environ["PATH"]}, check=True)
cuda = ctypes.CDLL("libcuda.so.1")
place, module, kernel = (ctypes.c_void_p() for _ in range(3))
cuda.cudaMalloc(ctypes.byref(place), 4)
cuda.cuModuleLoad(ctypes.byref(module), built.encode())
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"fill")
cuda.cuLaunchKernel(kernel, 1, 1, 1, 2, 1, 1, 0, None, ctypes.byref(ctypes.pointer(place)), None)
cuda.cuCtxSynchronize()
"""
QUOTED = r"(?s)data-race.*made\.cu:2\n +\| \*place = threadIdx\.x;  // é\n"


class Compilers(CommandTest):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        environment = mock.patch.dict(os.environ, HOME=folder.name, XDG_CACHE_HOME="", WARPWISE_CACHE_DIR="")
        environment.start()
        self.addCleanup(environment.stop)

    def run_built(self, name, *flags, options=()):
        return check(*options, sys.executable, "-c", PROGRAM, NVCC, self.home / name, *flags)

    def test_any_output_of_nvcc_is_checked_and_quoted_also_in_a_later_run(self):
        for kind in ("cubin", "fatbin", "ptx"):
            for _ in range(2):
                with self.subTest(kind):
                    self.expect(
                        self.run_built(kind, f"-{kind}", "-gencode=arch=compute_90a,code=sm_90a"), 66, QUOTED
                    )

    def test_the_report_has_the_text_and_an_emptied_cache_loses_only_the_lines(self):
        flags = "-fatbin", "-gencode=arch=compute_90,code=sm_90"
        self.run_built("built", *flags, options=["--json", self.home / "report"])
        site = json.loads((self.home / "report").read_text())["findings"][0]["sites"][0]
        self.assertEqual(site["lines"][0]["text"], "*place = threadIdx.x;  // é")
        os.environ["WARPWISE_CACHE_DIR"] = str(self.home / "another")
        self.expect(self.run_built("built", *flags), 66, "(?s)data-race.*to see the line")

    def test_a_compilers_failure_reaches_the_program(self):
        self.expect(
            self.run_built("built", "--no-such-flag"), 1, "(?s)Unknown option.*non-zero exit status 1"
        )

    def caches(self):
        names = (
            "FLASHINFER_WORKSPACE_BASE",
            "TORCH_EXTENSIONS_DIR",
            "TRITON_CACHE_DIR",
            "TORCHINDUCTOR_CACHE_DIR",
        )
        os.environ.update(dict.fromkeys(names, "the user's own"))
        result = check("--allow-unchecked", "printenv", *names)
        self.expect(result, 0, "no findings")
        return [Path(each).parent for each in result.stdout.splitlines()]

    def test_packages_get_caches_of_the_checkers_own(self):
        *lasting, of_one_run = self.caches()
        self.assertEqual(set(lasting), {self.home / ".cache/warpwise/checker"})
        self.assertRegex(of_one_run.name, "^warpwise-check-")

    def test_each_schedule_tunes_afresh(self):
        script = 'mkdir "$TORCHINDUCTOR_CACHE_DIR" "$FLASHINFER_AUTOTUNE_CACHE_DIR"'
        self.expect(check("--allow-unchecked", "--schedules", 2, "sh", "-c", script), 0, "no findings")

    def test_with_no_place_for_a_cache_it_lasts_for_one_run(self):
        os.environ["HOME"] = os.devnull
        for each in self.caches():
            self.assertRegex(each.name, "^warpwise-check-")
            self.assertFalse(each.exists())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
