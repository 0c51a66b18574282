"""cuBLAS, NVML and the closed libraries. usage: libraries_test.py CHECKER [PROGRAM_OF_BLAS_CU]"""

import json
import subprocess
import sys
import unittest
from pathlib import Path

from command import FOLDER, CommandTest, check

BLAS = sys.argv[2:]

NVML = """
import ctypes, json, uuid
nvml, cuda = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.CDLL("libcuda.so.1")
def ask(function, kind, *before, after=()):
    answer = kind()
    assert function(*before, ctypes.byref(answer), *after) == 0, function
    return answer
text = ctypes.c_char * 96
count = ctypes.c_int()
assert nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)) == 1
assert nvml.nvmlInit_v2() == 0 and cuda.cuInit(0) == 0
second = ask(nvml.nvmlDeviceGetHandleByIndex_v2, ctypes.c_void_p, 1)
own_uuid = ask(nvml.nvmlDeviceGetUUID, text, second, after=[96]).value
bus, raw_uuid = text(), (ctypes.c_char * 16)()
assert cuda.cuDeviceGetPCIBusId(bus, 96, 1) == 0 and cuda.cuDeviceGetUuid(raw_uuid, 1) == 0
assert own_uuid.decode() == f"GPU-{uuid.UUID(bytes=raw_uuid.raw)}"
assert ask(nvml.nvmlDeviceGetHandleByUUID, ctypes.c_void_p, own_uuid).value == second.value
assert ask(nvml.nvmlDeviceGetHandleByPciBusId_v2, ctypes.c_void_p, bus).value == second.value
assert cuda.cudaSetDevice(1) == 0 and cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), 1 << 20) == 0
total, free, used = ask(nvml.nvmlDeviceGetMemoryInfo, ctypes.c_uint64 * 3, second)
minor = ctypes.c_int()
print(json.dumps({
    "count": ask(nvml.nvmlDeviceGetCount_v2, ctypes.c_int).value,
    "name": ask(nvml.nvmlDeviceGetName, text, second, after=[96]).value.decode(),
    "major": ask(nvml.nvmlDeviceGetCudaComputeCapability, ctypes.c_int, second,
                 after=[ctypes.byref(minor)]).value,
    "used": [used, total - free],
    "third": nvml.nvmlDeviceGetHandleByIndex_v2(2, ctypes.byref(second)),
    "fan": nvml.nvmlDeviceGetFanSpeed(second, ctypes.byref(count)),
}))
"""


def line_that(comment):
    lines = Path(__file__).with_name("blas.cu").read_text().splitlines()
    return next(i for i, text in enumerate(lines, 1) if text.endswith(f"// {comment}"))


class Libraries(CommandTest):
    def test_nvml_describes_the_simulated_devices(self):
        result = check("--allow-unchecked", "--devices", 2, "--arch", 80, sys.executable, "-c", NVML)
        self.expect(result, 0, "no findings")
        self.assertEqual(
            json.loads(result.stdout),
            {
                "count": 2,
                "name": "Simulated sm_80 (A100)",
                "major": 8,
                "used": [1 << 20] * 2,
                "third": 2,
                "fan": 3,
            },
        )

    def test_a_closed_library_is_refused_by_the_name_of_the_call(self):
        library = Path(FOLDER.name, "libcufft.so.12")
        source = (
            "#include <dlfcn.h>\n"
            "static int start() {"
            ' return ((int (*)())dlsym(dlopen("libcuda.so.1", 2), "cuGetExportTable"))(); }\n'
            "int cufftPlan1d() { return start() + 1; }"
        )
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library], input=source, text=True, check=True
        )
        result = check(sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(library)!r}).cufftPlan1d()")
        self.expect(result, 69, "calls cufftPlan1d, but cuFFT cannot run.*on the CPU")


@unittest.skipUnless(BLAS, "this toolkit has no cuBLAS")
class Blas(CommandTest):
    def test_a_product_is_listed_as_not_checked(self):
        self.expect(check(*BLAS, "none"), 0, "(?s)computed on the CPU: cublasSgemm\n.*no findings")

    def test_a_product_in_another_stream_races(self):
        result = check(*BLAS, "stream")
        self.expect(result, 66, r"(?s)data-race.*cublasSgemm.*\n +at \S*blas.cu:")
        self.assertIn(f"blas.cu:{line_that('fills')}\n", result.stderr)

    def test_a_wrong_leading_dimension_is_out_of_bounds(self):
        self.expect(
            check(*BLAS, "pitch"),
            66,
            "out-of-bounds: cublasSgemm writes 76 bytes .* as the result, which run past",
        )

    def test_all_of_a_workspace_counts_as_written(self):
        self.expect(
            check(*BLAS, "workspace"), 66, "out-of-bounds: cublasSgemm writes 1024 bytes .* as the workspace"
        )

    def test_a_result_must_not_overlap_an_input(self):
        for mistake in ("overlap", "copy"):
            self.expect(check(*BLAS, mistake), 66, "data-race.*one call makes both")

    def test_only_the_sums_of_unwritten_values_are_unwritten(self):
        for element, status in {0: 0, 10: 0, 3: 66, 12: 66}.items():
            self.expect(
                check(*BLAS, "unwritten", element), status, "unwritten-global" if status else "no findings"
            )

    def test_other_calls_are_refused_by_name(self):
        self.expect(check(*BLAS, "norm"), 69, "calls cublasSnrm2, which is not simulated.*on the CPU")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
