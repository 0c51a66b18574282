"""Builds everything.cu with each compiler and set of flags, assembles it, and runs it in the simulator.

usage: compilers_test.py CHECKER OLD_NVCC NEW_NVCC
"""

import ctypes
import re
import sys
import tempfile
import unittest
from pathlib import Path

from toolkit import INCLUDE, NVCC, output_of, run

CHECKER, OLD_NVCC, NEW_NVCC = (Path(each).absolute() for each in sys.argv[1:4])
HERE = Path(__file__).resolve().parent
SOURCE = HERE / "everything.cu"
# What is on the PATH may be a script that calls nvcc.
TOOLKIT = Path(re.search(r"TOP=(.*)", output_of(NVCC, "--dryrun", "-E", SOURCE))[1])
FOLDER = tempfile.TemporaryDirectory()
PTX, OBJECT, RUNNER = (Path(FOLDER.name, name) for name in ("everything.ptx", "everything.o", "run_ptx"))
STRICT = ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
PYTORCH = [
    f"-D__CUDA_NO_{name}__"
    for name in ("HALF_OPERATORS", "HALF2_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS")
]
# The ready kernels and the drop-in headers, which NVRTC does not take.
OTHERS = [HERE.parent / "codegen/ready_kernels.cu", HERE.parent / "codegen/compat.cu"]


def setUpModule():
    output_of(NVCC, "-cudart=shared", HERE / "run_ptx.cpp", "-o", RUNNER)


def nvrtc_ptx(*flags):
    library = next((TOOLKIT / "lib64").glob("libnvrtc.so.*"))
    nvrtc, program, size = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_size_t()
    options = [each.encode() for each in (f"-I{INCLUDE}", f"-I{TOOLKIT}/include", *flags)]
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE.read_bytes(), b"everything.cu", 0, None, None)
    nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))

    def text_of(what):
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value + 1)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    assert not text_of("ProgramLog"), text_of("ProgramLog")
    return text_of("PTX")


class Compilers(unittest.TestCase):
    def assemble_and_run(self, sm, nvcc=NVCC):
        output_of(nvcc, f"-arch=sm_{sm}", "-cubin", PTX, "-o", OBJECT)
        self.assertIn("1 kernel ran", output_of(CHECKER, f"--arch={max(min(sm, 100), 75)}", RUNNER, PTX))

    def with_nvcc(self, nvcc, sm, *flags):
        with self.subTest(sm=sm, flags=flags):
            command = [nvcc, "-std=c++17", f"-I{INCLUDE}", f"-arch=sm_{sm}", *STRICT, *flags]
            output_of(*command, "-c", "--keep", f"--keep-dir={FOLDER.name}", SOURCE, "-o", OBJECT)
            self.assertIn("1 kernel ran", output_of(CHECKER, f"--arch={max(sm, 75)}", RUNNER, PTX))

    def test_nvcc_targets(self):
        for sm in (75, 80, 90, 100):
            self.with_nvcc(NVCC, sm)

    def test_nvcc_flags(self):
        for flags in ([*PYTORCH, "--use_fast_math"], ["-rdc=true"], ["-G"], ["-DWARPWISE_DEBUG"]):
            self.with_nvcc(NVCC, 90, *flags)

    def test_cpp_20(self):
        command = [NVCC, "-std=c++20", f"-I{INCLUDE}", *STRICT, *PYTORCH, "-c", "-o", OBJECT]
        output_of(*command, SOURCE)
        # The standard matters only to the front ends, and optimising these kernels takes a minute.
        for source in OTHERS:
            output_of(*command, "-fdevice-syntax-only", source)

    def test_nvcc_12_4(self):
        self.assertIn("release 12.4", output_of(OLD_NVCC, "--version"))
        for sm in (70, 75, 80, 90):
            self.with_nvcc(OLD_NVCC, sm)
        for source in OTHERS:
            targets = ["-gencode=arch=compute_70,code=sm_70", "-gencode=arch=compute_90,code=sm_90"]
            output_of(OLD_NVCC, "-std=c++17", f"-I{INCLUDE}", *targets, *STRICT, "-c", source, "-o", OBJECT)

    def test_nvcc_13_5(self):
        self.assertIn("release 13.5", output_of(NEW_NVCC, "--version"))
        self.with_nvcc(NEW_NVCC, 90)
        command = [NEW_NVCC, "-std=c++17", f"-I{INCLUDE}", "-arch=sm_90", *STRICT, "-c", "-o", OBJECT]
        for source in OTHERS:
            output_of(*command, "-fdevice-syntax-only", source)

    def test_the_newest_cccl_on_blackwell(self):
        program = Path(FOLDER.name, "newest_cccl")
        libraries = f"-L{NEW_NVCC.parent.parent}/lib"
        output_of(NEW_NVCC, "-arch=compute_100", libraries, HERE / "newest_cccl.cu", "-o", program)
        self.assertIn("the scan is right", output_of(CHECKER, "--arch=100", "--schedules=3", program))
        shown = run(CHECKER, "--arch=100", "--show-vendor-races", program)
        self.assertRegex(shown.stdout, "barrier-misuse: .*its init is not ordered")

    def test_clang(self):
        clang = ["clang++-22", "-std=c++17", "-O2", "-Wall", "-Wextra", "-Werror", f"-I{INCLUDE}"]
        clang += [f"--cuda-path={TOOLKIT}", f"-isystem{TOOLKIT}/include/cccl", "-Wno-unknown-cuda-version"]
        for sm in (75, 80, 90):
            with self.subTest(sm=sm):
                output_of(*clang, f"--cuda-gpu-arch=sm_{sm}", "--cuda-device-only", "-S", SOURCE, "-o", PTX)
                self.assemble_and_run(sm)
        for source in (SOURCE, *OTHERS):
            for side in ("host", "device"):
                output_of(*clang, "--cuda-gpu-arch=sm_90", f"--cuda-{side}-only", "-c", source, "-o", OBJECT)

    def test_nvrtc(self):
        for sm, *flags in ((75,), (80, "-DWARPWISE_DEBUG"), (90,), (90, "-std=c++20", "--use_fast_math")):
            with self.subTest(sm=sm, flags=flags):
                PTX.write_text(nvrtc_ptx(f"-arch=compute_{sm}", *flags))
                self.assemble_and_run(sm)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
