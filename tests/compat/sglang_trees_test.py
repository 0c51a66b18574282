"""Inside an SGLang tree the drop-in has only the interface of that tree, so no mismatch compiles."""

import tempfile
import unittest
from pathlib import Path

from toolkit import try_compile

EMPTY = dict.fromkeys(["math.cuh", "tile.cuh", "utils.cuh", "vec.cuh"], "")
FROM_0_5_21 = {
    **EMPTY,
    "bits.h": "",
    "utils.h": "",
    "utils.cuh": """#pragma once
namespace sglang::device {
template <unsigned Lanes = 32> __device__ unsigned get_lane_id() { return threadIdx.x % Lanes; }
struct LoadStoreBytes { enum type : long { MAX_GMEM = 32 }; };
}""",
}
# What docs/migration.md adds for SGLang 0.5.18 to 0.5.20.
MOVED = "namespace sglang::device::warp { using namespace ::device::warp; }"


def build(headers, statement, after_include=""):
    with tempfile.TemporaryDirectory() as tree:
        Path(tree, "sgl_kernel").mkdir()
        for name, text in headers.items():
            Path(tree, "sgl_kernel", name).write_text(text)
        source = f"""#include <warpwise/compat/sglang.cuh>
{after_include}
__global__ void kernel(unsigned* p) {{ {statement}; }}"""
        return try_compile(source, "-ptx", f"-I{tree}")


class Trees(unittest.TestCase):
    def assert_builds(self, *arguments):
        result = build(*arguments)
        self.assertEqual(result.returncode, 0, result.stdout)

    def assert_refused(self, message, *arguments):
        self.assertRegex(build(*arguments).stdout, f"error: .*{message}")

    def test_an_older_tree_has_only_the_older_interface(self):
        self.assert_builds(EMPTY, "*p = sglang::device::warp::reduce_sum<8, false>(*p)", MOVED)
        self.assert_refused("too few arguments", EMPTY, "*p = sglang::device::warp::inclusive_sum(*p)", MOVED)

    def test_a_newer_tree_has_only_the_newer_interface(self):
        self.assert_builds(
            FROM_0_5_21,
            "using namespace sglang; *p = device::warp::inclusive_sum(*p);"
            "static_assert(device::warp::LoadStorePattern::MAX_GMEM == 32)",
        )
        self.assert_refused("", FROM_0_5_21, "*p = ::device::warp::inclusive_sum(threadIdx.x, *p)")
        self.assert_refused("", FROM_0_5_21, "*p = sglang::device::warp::inclusive_sum(*p, 0)", MOVED)


if __name__ == "__main__":
    unittest.main()
