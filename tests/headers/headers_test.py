"""Rules that hold for every public header."""

import re
import unittest

from toolkit import INCLUDE, try_compile

ROOT = INCLUDE / "warpwise"
HEADERS = {str(path.relative_to(ROOT)): path.read_text() for path in sorted(ROOT.rglob("*.cuh"))}
PRIMITIVES = ["core", "isa", "group", "memory", "collective", "sync", "async", "select"]
LAYERS = [
    *PRIMITIVES,
    "warpwise",
    "arithmetic",
    "float_formats",
    "host",
    "tile",
    "exchange",
    "rowwise",
    "kernels",
    "compat",
]


# Paths of the first release whose contents have moved.
FORMER = """divisor exponential gather_scatter_kernel matrix matrix_checks options row_checks row_kernel
row_launch row_move row_share row_team shifted_rows_kernel transpose_kernels"""


def layer(header):
    return re.split(r"[/.]", header)[0]


def code(header):
    return re.sub(r"//.*", "", HEADERS[header])


def headers_with(pattern):
    return [header for header in HEADERS if re.search(pattern, code(header))]


class Headers(unittest.TestCase):
    def test_each_compiles_alone(self):
        # ../amd has the others.
        for header in [each for each in HEADERS if not each.startswith("isa/amdgpu/")]:
            with self.subTest(header):
                result = try_compile(f"#include <warpwise/{header}>\n", "-ptx", "-Werror=all-warnings")
                self.assertEqual(result.returncode, 0, result.stdout)

    def test_asm_is_only_in_isa(self):
        self.assertEqual({layer(header) for header in headers_with(r"\b(asm|__asm|__asm__)\b")}, {"isa"})

    def test_only_target_reads_the_compilers_macros(self):
        self.assertEqual(headers_with(r"__CUDA_ARCH|__CUDACC|__HIP|__clang|__NVCC"), ["core/target.cuh"])

    def test_a_folder_includes_only_from_those_before_it(self):
        for header in HEADERS:
            for included in re.findall(r"#include <warpwise/(.+)>", code(header)):
                with self.subTest(header=header, includes=included):
                    self.assertLessEqual(LAYERS.index(layer(included)), LAYERS.index(layer(header)))

    def test_the_primitives_include_nothing_else_but_printf_hip_and_the_hosts_clock(self):
        foreign = [
            header for header in headers_with(r"#include (?!<warpwise/)") if layer(header) in PRIMITIVES
        ]
        self.assertEqual(foreign, ["core/assert.cuh", "core/target.cuh", "isa/host.cuh"])

    def test_kernels_use_only_public_names(self):
        # Their own internals are in kernels::detail, from where the compiler does not see warpwise::detail.
        private = r"\bisa\b|(?<!kernels::)\bdetail\b(?!/)|WARPWISE_DETAIL|<warpwise/(?!kernels/)\w+/detail/"
        self.assertEqual([header for header in headers_with(private) if layer(header) == "kernels"], [])

    def test_former_paths_remain_and_hold_nothing(self):
        for name in FORMER.split():
            with self.subTest(name):
                self.assertRegex(code(f"kernels/{name}.cuh"), r"\A\s*#pragma once\s+(#include .*\n)+\Z")
                self.assertEqual(headers_with(f"<warpwise/kernels/{name}.cuh>"), [])

    def test_macros_have_the_prefix(self):
        self.assertEqual(headers_with(r"#define (?!WARPWISE_)"), [])


if __name__ == "__main__":
    unittest.main()
