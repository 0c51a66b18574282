"""Compiled programs, as they are built by default. usage: native_test.py CHECKER"""

import re
import sys
import tempfile
import unittest
from pathlib import Path

from routes import CHECKER, HERE, KERNEL, Route
from toolkit import NVCC, output_of


class Runtime(Route):
    def build(self, *flags):
        output_of(NVCC, *flags, HERE / "with_runtime.cu", "-o", self.folder / "program")
        return self.folder / "program"

    def test_default_nvcc(self):
        self.expect_route(self.build())

    def test_stripped(self):
        self.expect_route(self.build("-lineinfo", "-Xlinker=--strip-all"), source=KERNEL)

    def test_a_stripped_library(self):
        library = self.build("-shared", "-Xcompiler=-fPIC", "-Xlinker=--strip-all")
        script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).run(sys.argv[2].encode()))"
        self.expect_route(sys.executable, "-c", script, library)

    def test_the_shared_runtime_after_the_driver(self):
        library = self.build("-shared", "-Xcompiler=-fPIC", "-cudart=shared")
        script = (
            "import ctypes, sys; ctypes.CDLL('libcuda.so.1')\n"
            "ctypes.CDLL(sys.argv[1]).run(sys.argv[2].encode())"
        )
        self.expect_route(sys.executable, "-c", script, library)

    def test_a_stripped_program_that_lacks_the_unused_sections(self):
        self.expect_route(self.build("-Xlinker=--strip-all,--gc-sections"))


class CMake(Route):
    def test_defaults(self):
        output_of("cmake", "-S", HERE / "cmake_project", "-B", self.folder)
        output_of("cmake", "--build", self.folder)
        self.expect_route(self.folder / "with_runtime")


class Driver(Route):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        toolkit = Path(re.search(r"TOP=(.*)", output_of(NVCC, "--dryrun", "-E", "-x", "cu", "/dev/null"))[1])
        # NVIDIA's packages on PyPI have no driver to link to, and libraries only under their full names.
        ours = CHECKER.parents[1] / "lib/warpwise/libwarpwise-runtime.so"
        driver = next(toolkit.glob("lib*/stubs/libcuda.so"), ours)
        nvrtc = next(toolkit.glob("lib*/libnvrtc.so*"))
        cls.program = Path(folder.name, "program")
        flags = [f"-I{toolkit}/include", f"-Wl,-rpath,{nvrtc.parent}", "-o", cls.program]
        output_of("c++", HERE / "with_driver.cpp", driver, nvrtc, *flags)

    def compile(self, kind, *flags):
        file = self.folder / f"code.{kind}"
        output_of(NVCC, f"-{kind}", "-arch=sm_90", *flags, "-x", "cu", KERNEL, "-o", file)
        return file

    def test_ptx(self):
        self.expect_route(self.program, self.compile("ptx", "-lineinfo"), source=KERNEL)

    def test_a_fat_binary(self):
        self.expect_route(self.program, self.compile("fatbin", "-lineinfo"), source=KERNEL)

    def test_a_cubin_needs_line_information(self):
        self.expect(self.check(self.program, self.compile("cubin"), "careful"), 69, "no PTX.*-lineinfo")
        self.expect_route(self.program, self.compile("cubin", "-lineinfo"))

    def test_nvrtc(self):
        self.expect_route(self.program, KERNEL, source=KERNEL)

    def test_ptx_as_an_editor_saves_it(self):
        file = self.compile("ptx")
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
        self.expect_route(self.program, file)

    def test_files_that_were_cut_short(self):
        for kind in ("ptx", "fatbin", "cubin"):
            file = self.compile(kind, "-lineinfo")
            whole = file.read_bytes()
            for size in (0, 10, len(whole) * 2 // 3):
                with self.subTest(kind=kind, size=size):
                    file.write_bytes(whole[:size])
                    self.expect(self.check(self.program, file, "careful"), 69, "cannot load")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
