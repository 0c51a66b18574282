"""A simulated device runs the code that its card would run, and no other.

usage: targets_test.py CHECKER
"""

import sys
import unittest
from pathlib import Path

from command import FOLDER, CommandTest, build, check

SOURCE = Path(__file__).with_name("concatenated.cu")
DRIVER_CALLS = SOURCE.with_name("new_driver_calls.py")


def run_module(arch, file):
    return check("--arch", arch, sys.executable, DRIVER_CALLS, "module", file)


def fat_binary(*targets):
    """Each target is a virtual architecture and the code made from it."""
    flags = [f"-gencode=arch=compute_{virtual},code={code}" for virtual, code in targets]
    return build("-fatbin", *flags, source=SOURCE)


def ptx_text(target):
    file = Path(FOLDER.name, f"{target}.ptx")
    file.write_text(
        f".version 8.8\n.target sm_{target}\n.address_size 64\n.entry write_target(.param .u64 out) "
        "{ .reg .b64 p; ld.param.u64 p, [out]; st.u32 [p], 1; }"
    )
    return file


class Targets(CommandTest):
    def expect_output(self, result, number):
        self.assertEqual((result.returncode, result.stdout), (0, f"{number}\n"), result.stderr)

    def test_ptx_text(self):
        for target, runs_on, refused_on in (
            ("89", (89, 120), (86,)),
            ("90a", (90,), (100,)),
            ("100a", (100,), (103, 120)),
            ("100f", (100, 103), (90, 120)),
            ("103f", (103,), (100,)),
            ("120a", (120,), (103,)),
            ("120f", (120,), (100,)),
        ):
            with self.subTest(target):
                for arch in runs_on:
                    self.expect_output(run_module(arch, ptx_text(target)), 1)
                for arch in refused_on:
                    wanted = f"PTX is for sm_{target}, which an sm_{arch} cannot run"
                    self.expect(run_module(arch, ptx_text(target)), 69, wanted)

    def test_a_fat_binary_gives_the_newest_ptx_that_runs(self):
        file = fat_binary(*((each, f"compute_{each}") for each in ("80", "89", "100a", "120f")))
        for arch, chosen in {86: 800, 89: 890, 90: 890, 100: 1000, 103: 890, 120: 1200}.items():
            self.expect_output(run_module(arch, file), chosen)

    def test_machine_code_of_a_family(self):
        for code in ("sm_100f", "sm_103"):
            file = fat_binary(("100f", f"[{code},compute_100f]"))
            self.expect_output(run_module(103, file), 1000)
            self.expect(run_module(120, file), 69, "PTX is for sm_100f, which an sm_120 cannot run")

    def test_machine_code_from_the_ptx_of_an_earlier_gpu(self):
        self.expect_output(run_module(103, fat_binary(("100", "[sm_103,compute_100]"))), 1000)

    def test_a_cubin_runs_only_in_its_generation(self):
        file = build("-cubin", "-lineinfo", "-arch=sm_86", source=SOURCE)
        self.expect_output(run_module(89, file), 860)
        for arch in (80, 90):
            self.expect(run_module(arch, file), 69, f"cubin for sm_86, which an sm_{arch} cannot run")

    def test_a_source_is_built_for_a_family_and_is_told_the_cards_limit(self):
        source = Path(FOLDER.name, "family.cu")
        source.write_text(
            "#if defined(__CUDA_ARCH__) && __CUDA_ARCH_FAMILY_SPECIFIC__ != 1200\n#error\n#endif\n"
            "__global__ void idle() {}\nint main() { idle<<<1, 1, 100 << 10>>>(); }\n"
        )
        self.expect(check("--arch=sm_120f", source), 66, "failed-launch: .*RTX 5090 has at most 101376")

    def test_nvml_names_the_generation(self):
        script = (
            "from ctypes import *; n = CDLL('libnvidia-ml.so.1'); n.nvmlInit_v2();"
            "d, g = c_void_p(), c_int();"
            "n.nvmlDeviceGetHandleByIndex_v2(0, byref(d)); n.nvmlDeviceGetArchitecture(d, byref(g));"
            "print(g.value)"
        )
        for arch, generation in {86: 7, 89: 8, 120: 10}.items():
            self.expect_output(
                check("--allow-unchecked", "--arch", arch, sys.executable, "-c", script), generation
            )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
