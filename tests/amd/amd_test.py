"""Checks the assembly for AMD GPUs, and runs wave_test.cpp on the host."""

import re
import tempfile
import unittest
from pathlib import Path

from toolkit import INCLUDE, output_of, run

HERE = Path(__file__).resolve().parent
CLANG = ["clang++-22", "-std=c++17", "-Wall", "-Wextra", "-Werror"]
HIP = [
    *CLANG,
    "-O2",
    f"-I{INCLUDE}",
    "-x",
    "hip",
    "--rocm-path=/usr",
    "-nogpulib",
    "-D__AMDGCN_WAVEFRONT_SIZE=64",
]
TARGETS = ("gfx90a", "gfx942")
# HIP 5.2 expects its compiler to declare these two.
HALF_HEADERS = """#include <hip/hip_runtime.h>
template <class T> __device__ T __llvm_amdgcn_rcp_f16(T);
template <class T> __device__ T __llvm_amdgcn_rcp_2f16(T);
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
"""
PARAMETERS = "int* p, int* q, int n"

# A kernel's body, and how often each pattern occurs in its assembly. A pattern may be for one target.
CASES = {
    "ww::store(q, ww::load_vec<4>(p + 4 * threadIdx.x, ww::cache::streaming), ww::l1::no_allocate);": {
        "gfx90a global_load_dwordx4 .* glc slc": 1,
        "gfx942 global_load_dwordx4 .* nt": 1,
        "global_store_dwordx4": 1,
        "flat_(load|store)": 0,
    },
    "__shared__ ww::vec<int, 256> s; ww::copy_async(ww::warp{}, &s, p, ww::bytes<1024>, ww::aligned<16>);"
    "ww::commit_async(); ww::wait_async<0>(ww::warp{}); *q = s[n];": {
        "global_load_dwordx4": 1,
        "ds_write_b128": 1,
    },
    "q[threadIdx.x] = ww::reduce(ww::warp{}, p[threadIdx.x], ww::op::sum);": {"ds_bpermute_b32": 6},
    "q[threadIdx.x] = ww::reduce(ww::lanes<8>{}, p[threadIdx.x], ww::op::max);": {"ds_bpermute_b32": 3},
    "__shared__ ww::scratch<int> s; const auto team = ww::with_scratch(ww::block<256>{}, s);"
    "*q = ww::reduce(team, p[threadIdx.x], ww::op::sum);": {"s_barrier": 1, "ds_bpermute_b32": 6},
    "ww::store(q, ww::load(p, ww::acquire<ww::scope::system>), ww::release<ww::scope::system>);": {
        "gfx90a buffer_invl2": 1,
        "gfx942 buffer_inv sc0 sc1": 1,
        "buffer_wbl2": 1,
    },
    "*q = ww::fetch_min(p + threadIdx.x, n, ww::relaxed<ww::scope::device>);": {
        "global_atomic_smin": 1,
        "buffer_": 0,
    },
    "*q = ww::byteswap(p[threadIdx.x]);": {"v_perm_b32": 1, r"0x10203\b": 1},
}


def compile_for(target, source, *flags):
    with tempfile.NamedTemporaryFile("w", suffix=".hip") as file:
        file.write(source)
        file.flush()
        return run(
            *HIP, f"--offload-arch={target}", *(flags or ["--cuda-device-only"]), "-S", file.name, "-o", "-"
        )


def kernels(*bodies):
    """They are named case_0, case_1 and so on."""
    return "#include <warpwise/warpwise.cuh>\nnamespace ww = warpwise;\n" + "".join(
        f'extern "C" __global__ void case_{i}({PARAMETERS}) {{ (void)p, (void)q, (void)n; {body} }}\n'
        for i, body in enumerate(bodies)
    )


class Amd(unittest.TestCase):
    def assembly(self, target, source, *flags):
        result = compile_for(target, source, *flags)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def test_instructions(self):
        for target in TARGETS:
            whole = self.assembly(target, kernels(*CASES))
            self.assertEqual(re.findall(r"\.private_segment_fixed_size: (\d+)", whole), ["0"] * len(CASES))
            for i, counts in enumerate(CASES.values()):
                text = re.search(rf"^case_{i}:.*?^\.Lfunc_end", whole, re.M | re.S)[0]
                for pattern, count in counts.items():
                    if not pattern.startswith("gfx") or pattern.startswith(target):
                        with self.subTest(target=target, pattern=pattern):
                            self.assertEqual(
                                len(re.findall(pattern.removeprefix(f"{target} "), text)), count, text
                            )

    def test_everything_builds(self):
        source = HALF_HEADERS + (HERE.parent / "compilers/everything.cu").read_text()
        for target in TARGETS:
            self.assertIn(".wavefront_size: 64", self.assembly(target, source))
        self.assembly("gfx942", source, "--cuda-device-only", "-DWARPWISE_DEBUG")
        self.assembly("gfx942", source, "--cuda-host-only")
        narrow = """__global__ void f(hip_bfloat16* x) {
          *x = ww::convert<hip_bfloat16>(ww::convert<float>(*x) + 1);
        }"""
        self.assembly("gfx942", source + narrow)
        self.assembly("gfx942", '#include "../codegen/compat.cu"', "--cuda-device-only", f"-I{HERE}")

    def test_each_header_compiles_alone(self):
        for header in INCLUDE.glob("warpwise/isa/amdgpu/*.cuh"):
            self.assembly("gfx942", f'#include "{header}"')

    def test_what_is_missing_says_so(self):
        for target, body, message in [
            ("gfx942", "ww::sync(ww::warps<2>{0, ww::barrier_id<1>});", "AMD GPUs have no named barriers"),
            ("gfx942", "ww::sync(ww::cluster{});", "clusters need sm_90"),
            ("gfx1100", "", "only AMD GPUs with 64-lane waves"),
        ]:
            self.assertIn(message, compile_for(target, kernels(body)).stdout)

    def test_waves_on_the_host(self):
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, "wave_test")
            flags = [
                "-DWARPWISE_DETAIL_AMD=1",
                "-D__device__=",
                f"-I{HERE}/double",
                f"-I{INCLUDE}",
                "-march=native",
                "-O1",
            ]
            output_of(*CLANG, *flags, HERE / "wave_test.cpp", "-lgtest", "-lgtest_main", "-o", program)
            self.assertIn("[  PASSED  ] 4 tests", output_of(program))


if __name__ == "__main__":
    unittest.main()
