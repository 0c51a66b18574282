"""Rules that hold for every public header."""

import functools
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
    "math",
    "philox",
    "float_formats",
    "host",
    "tile",
    "exchange",
    "rowwise",
    "kernels",
    "compat",
]


def layer(header):
    return re.split(r"[/.]", header)[0]


def code(header):
    return re.sub(r"//.*", "", HEADERS[header])


def headers_with(pattern):
    return [header for header in HEADERS if re.search(pattern, code(header))]


@functools.cache
def always_included_by(header):
    """Directly or not, by the lines before anything but an include, so under no condition."""
    preamble = re.match(r"(?:\s*#(?:pragma once|include .*))*", code(header))[0]
    direct = set(re.findall(r"#include <warpwise/(.+)>", preamble))
    return direct.union(*map(always_included_by, direct))


def chains(headers):
    """Splits them into few lists, in each of which a header includes all those before it anyway.

    So the earlier ones give it nothing that it would lack alone, and one run of nvcc does for the list.
    The lists are a maximum matching of each header to one that it includes.
    """
    follower = {}

    def attach(header, tried):
        for earlier in sorted(always_included_by(header) & set(headers) - tried):
            if earlier not in tried:
                tried.add(earlier)
                if earlier not in follower or attach(follower[earlier], tried):
                    follower[earlier] = header
                    return True
        return False

    for first in [each for each in headers if not attach(each, set())]:
        chain = [first]
        while chain[-1] in follower:
            chain.append(follower[chain[-1]])
        yield chain


class Headers(unittest.TestCase):
    def test_each_compiles_alone(self):
        # ../amd has the others.
        headers = [each for each in HEADERS if not each.startswith("isa/amdgpu/")]
        lists = list(chains(headers))
        self.assertCountEqual([header for chain in lists for header in chain], headers)
        for chain in lists:
            with self.subTest(chain):
                source = "".join(f"#include <warpwise/{header}>\n" for header in chain)
                result = try_compile(source, "-ptx", "-Werror=all-warnings")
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

    def test_macros_have_the_prefix(self):
        self.assertEqual(headers_with(r"#define (?!WARPWISE_)"), [])


if __name__ == "__main__":
    unittest.main()
