"""Checks the assembly for AMD GPUs, and runs the C++ tests of this folder on the host."""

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
TARGETS = ("gfx90a", "gfx942", "gfx950")
# HIP 5.2 expects its compiler to declare these two.
HALF_HEADERS = """#include <hip/hip_runtime.h>
template <class T> __device__ T __llvm_amdgcn_rcp_f16(T);
template <class T> __device__ T __llvm_amdgcn_rcp_2f16(T);
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
"""
# HIP 5.2 is older than these types, so the cases get stand-ins.
# The alias is one that programs for AMD often have.
PREAMBLE = """#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>
namespace ww = warpwise;
struct __half { short bits; };
struct hip_bfloat16 { short bits; };
struct __hip_bfloat16 { short bits; };
struct __hip_fp8_e4m3 { char bits; };
struct __hip_fp8_e5m2 { char bits; };
struct __hip_fp8_e4m3_fnuz { char bits; };
using __nv_bfloat16 = __hip_bfloat16;
template <class To, class From> __device__ void convert_pair(int* to, int* from) {
  ww::store((To*)to, ww::convert<To>(ww::load_vec<2>((From*)from + 2 * threadIdx.x)));
}
"""
PARAMETERS = "int* p, int* q, int n"

# A kernel's body, and how often each pattern occurs in its assembly. A pattern may start with the targets
# that it is for.
CASES = {
    "ww::store(q, ww::load_vec<4>(p + 4 * threadIdx.x, ww::cache::streaming), ww::l1::no_allocate);": {
        "gfx90a global_load_dwordx4 .* glc slc": 1,
        "gfx942,gfx950 global_load_dwordx4 .* nt": 1,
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
        "gfx942,gfx950 buffer_inv sc0 sc1": 1,
        "buffer_wbl2": 1,
    },
    "*q = ww::fetch_min(p + threadIdx.x, n, ww::relaxed<ww::scope::device>);": {
        "global_atomic_smin": 1,
        "buffer_": 0,
    },
    "*q = ww::byteswap(p[threadIdx.x]);": {"v_perm_b32": 1, r"0x10203\b": 1},
    # Each step puts the lower rank's value on the left, so that all lanes keep the same one of two NaNs.
    "((float*)q)[threadIdx.x] = ww::reduce(ww::lanes<8>{}, ((float*)p)[threadIdx.x], ww::op::sum);": {
        "v_cndmask_b32": 6
    },
    "((__half*)q)[threadIdx.x] = ww::reduce(ww::lanes<8>{}, ((__half*)p)[threadIdx.x], ww::op::min);": {
        "v_cndmask_b32": 6
    },
    "q[threadIdx.x] = ww::any(ww::block<64>{}, p[threadIdx.x] != 0);": {"; wave barrier": 2},
    # A fused product would have +0 added to it, which loses the sign of -0.
    "*(__half*)q = ww::convert<__half>(ww::convert<float>(*(__half*)p) * (float)n);": {"v_fma_mix(lo|hi)": 0},
    "ww::store((__half*)q, ww::load_vec<5>((__half*)p + 8 * threadIdx.x) / n);": {"v_fma_mix(lo|hi)": 0},
    "ww::take_over_blocks(ww::block<256>{}, [&](ww::block_index i) {"
    "q[i.x] = ww::reduce(ww::warp{}, p[threadIdx.x] * n, ww::op::sum); });": {
        r"_Z\w+@rel32": 0,
        "s_barrier": 1,
    },
    "*(float*)q = ww::op::max_nan(((float*)p)[0], ((float*)p)[1]);": {
        "gfx90a,gfx942 v_maximum3_f32": 0,
        "gfx950 v_maximum3_f32": 1,
    },
    "convert_pair<__half, float>(q, p);": {"gfx950 v_cvt_pk_f16_f32": 1},
    "convert_pair<__nv_bfloat16, float>(q, p);": {"gfx950 v_cvt_pk_bf16_f32": 1},
    "convert_pair<float, hip_bfloat16>(q, p);": {"v_cvt": 0},
    # An fp8 type takes the instructions only where they mean its format.
    # 0x43e00000 is 448, and 0x43700000 is 240.
    "convert_pair<__hip_fp8_e4m3, float>(q, p);": {
        "gfx90a,gfx942 v_cvt_pk_fp8_f32": 0,
        "gfx950 v_cvt_pk_fp8_f32": 1,
        "gfx950 v_med3_f32": 2,
        "gfx950 0x43e00000": 1,
    },
    "convert_pair<__hip_fp8_e4m3_fnuz, float>(q, p);": {
        "gfx90a,gfx950 v_cvt_pk_fp8_f32": 0,
        "gfx942 v_cvt_pk_fp8_f32": 1,
        "gfx942 0x43700000": 1,
    },
    "convert_pair<float, __hip_fp8_e5m2>(q, p);": {
        "gfx90a,gfx942 v_cvt_pk_f32_bf8": 0,
        "gfx950 v_cvt_pk_f32_bf8": 1,
    },
    "convert_pair<float, __hip_fp8_e4m3_fnuz>(q, p);": {
        "gfx90a,gfx950 v_cvt_pk_f32_fp8": 0,
        "gfx942 v_cvt_pk_f32_fp8": 1,
    },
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
    return PREAMBLE + "".join(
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
                for line, count in counts.items():
                    targets, pattern = line.split(" ", 1) if line.startswith("gfx") else (target, line)
                    if target in targets:
                        with self.subTest(target=target, pattern=pattern):
                            self.assertEqual(len(re.findall(pattern, text)), count, text)

    def test_everything_builds(self):
        source = HALF_HEADERS + (HERE.parent / "compilers/everything.cu").read_text()
        for target in TARGETS:
            self.assertIn(".wavefront_size: 64", self.assembly(target, source))
        self.assembly("gfx942", source, "--cuda-device-only", "-DWARPWISE_DEBUG")
        self.assembly("gfx942", source, "--cuda-host-only")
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
            output_of(*CLANG, *flags, *HERE.glob("*_test.cpp"), "-lgtest", "-lgtest_main", "-o", program)
            self.assertIn("[  PASSED  ] 8 tests", output_of(program))


if __name__ == "__main__":
    unittest.main()
