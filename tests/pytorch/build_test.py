"""How the operators' kernels are built and cached. It needs neither PyTorch nor a GPU."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from toolkit import INCLUDE, NVCC

START = (
    "import sys; from warpwise import _build; wanted = _build.Library('lanes', sys.argv[1], int(sys.argv[2]))"
)
BUILD = f"{START}; print(_build.shared_library(wanted))"
LOAD = f"{START}; print(_build.load_library(wanted).lanes())"
WITHOUT_NVCC = f"import shutil; shutil.which = lambda name: None; {BUILD}"
SOURCE = """#include <warpwise/core.cuh>
extern "C" __attribute__((visibility("default"))) int lanes() { return warpwise::warp_size; }
"""
# Stands in for nvcc where a test needs many builds.
WITH_HOST_COMPILER = "echo 'int lanes() { return 32; }' | cc -shared -xc - -o kernel.so"


class Cache(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name, "a, b $c")
        for part in ("include", "python"):
            shutil.copytree(INCLUDE.parent / part, self.folder / part)
        (self.folder / "bin").mkdir()
        self.compile_with(f'exec {shutil.which(NVCC)} "$@"')
        self.environment = {
            **os.environ,
            "CUDA_HOME": str(self.folder),
            "PYTHONPATH": str(self.folder / "python"),
            "WARPWISE_CACHE_DIR": str(self.folder / "cache"),
        }

    def compile_with(self, command, version=1):
        nvcc = self.folder / "bin/nvcc"
        tell_version = f'[ "$1" = --version ] && exec echo release {version}'
        nvcc.write_text(f'#!/bin/sh\n{tell_version}\necho >> "$CUDA_HOME/builds"\n{command}\n')
        nvcc.chmod(0o755)

    def builds(self):
        log = self.folder / "builds"
        return len(log.read_text()) if log.exists() else 0

    def start(self, source=SOURCE, program=BUILD, architecture=90):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", program, source, str(architecture)]
        return subprocess.Popen(command, env=self.environment, start_new_session=True, **pipes)

    def expect_library(self, process):
        output, messages = process.communicate()
        self.assertEqual(process.returncode, 0, messages)
        self.assertEqual(ctypes.CDLL(output.strip()).lanes(), 32)

    def test_processes_that_start_together_build_once(self):
        for process in [self.start() for _ in range(6)]:
            self.expect_library(process)
        self.expect_library(self.start())
        self.assertEqual(self.builds(), 1)

    def test_a_changed_header_builds_again(self):
        self.expect_library(self.start())
        with (self.folder / "include/warpwise/core/vec.cuh").open("a") as header:
            header.write("\n")
        self.expect_library(self.start())
        self.assertEqual(self.builds(), 2)

    def test_another_toolkit_or_other_flags_build_again(self):
        for version, builds in ((1, 1), (2, 2), (1, 2)):
            self.compile_with(WITH_HOST_COMPILER, version)
            self.expect_library(self.start())
            self.assertEqual(self.builds(), builds)
        self.environment["NVCC_APPEND_FLAGS"] = "--use_fast_math"
        self.expect_library(self.start())
        self.assertEqual(self.builds(), 3)

    def test_a_damaged_library_is_built_again(self):
        self.compile_with(WITH_HOST_COMPILER)
        library = Path(self.start().communicate()[0].strip())
        whole = library.read_bytes()
        for builds, damaged in enumerate((b"", whole[:1000], whole[:500] + bytes(2000) + whole[2500:]), 2):
            library.write_bytes(damaged)
            self.assertEqual(self.start().communicate()[0].strip(), str(library))
            self.assertEqual(self.builds(), builds)
            self.assertEqual(self.start(program=LOAD).communicate()[0], "32\n")

    def test_a_library_that_does_not_load_is_built_again(self):
        self.compile_with("echo for another machine > kernel.so")
        self.assertIn("cannot load a kernel from its cache", self.start(program=LOAD).communicate()[1])
        self.compile_with(WITH_HOST_COMPILER)
        self.assertEqual(self.start(program=LOAD).communicate()[0], "32\n")

    def test_a_filled_cache_needs_no_nvcc(self):
        self.assertIn("needs nvcc", self.start(program=WITHOUT_NVCC).communicate()[1])
        self.compile_with(WITH_HOST_COMPILER)
        self.expect_library(self.start())
        self.expect_library(self.start(program=WITHOUT_NVCC))

    def test_without_nvcc_a_gpu_takes_the_code_of_an_earlier_one_of_its_generation(self):
        self.compile_with(WITH_HOST_COMPILER)
        self.expect_library(self.start(architecture=86))
        self.expect_library(self.start(program=WITHOUT_NVCC, architecture=89))
        for other in (80, 90):
            self.assertIn(
                "has no build", self.start(program=WITHOUT_NVCC, architecture=other).communicate()[1]
            )

    def test_a_build_says_what_it_does_and_uses_the_targets_suffix(self):
        self.compile_with(f'echo "$@" > "$CUDA_HOME/flags"; {WITH_HOST_COMPILER}')
        for architecture, target in ((80, "sm_80"), (90, "sm_90a"), (100, "sm_100a")):
            self.assertIn(
                f"building lanes for {target},", self.start(architecture=architecture).communicate()[1]
            )
            self.assertIn(f"code=[{target},", (self.folder / "flags").read_text())
        self.assertEqual(self.start().communicate()[1], "")

    def test_a_moved_formula_is_built_again_only_where_there_is_nvcc(self):
        self.compile_with(WITH_HOST_COMPILER)
        here, there = (f'#line 3 "/{folder}/formula.py"\n' for folder in ("here", "there"))
        self.expect_library(self.start(here))
        self.expect_library(self.start(there, WITHOUT_NVCC))
        self.expect_library(self.start(there))
        self.assertEqual(self.builds(), 2)

    def test_a_killed_build_holds_up_nobody(self):
        self.compile_with("echo half > kernel.so; sleep 600")
        first = self.start()
        while self.builds() == 0:
            time.sleep(0.01)
        os.killpg(first.pid, signal.SIGKILL)
        first.communicate()
        self.compile_with(f'exec {shutil.which(NVCC)} "$@"')
        self.expect_library(self.start())

    def test_failures_say_why_and_are_not_kept(self):
        self.assertRegex(self.start("mistake").communicate()[1], "(?s)could not build.*error.*mistake")
        self.assertEqual(list(self.folder.glob("cache/*.so")), [])
        self.environment["WARPWISE_CACHE_DIR"] = str(self.folder / "builds/cache")
        self.assertIn("set WARPWISE_CACHE_DIR", self.start().communicate()[1])

    def test_the_package_alone_needs_no_pytorch(self):
        check = "import sys, warpwise; assert 'torch' not in sys.modules; print(warpwise.get_include())"
        output = subprocess.check_output([sys.executable, "-c", check], env=self.environment, text=True)
        self.assertEqual(output.strip(), str(self.folder.resolve() / "include"))


if __name__ == "__main__":
    unittest.main()
