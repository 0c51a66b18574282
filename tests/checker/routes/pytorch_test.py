"""PyTorch and Triton. usage: pytorch_test.py CHECKER PYTHON"""

import json
import os
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from routes import HERE, KERNEL, Route, racing_lines
from toolkit import output_of

PYTHON = Path(sys.argv[2]).absolute()
# For ninja.
os.environ["PATH"] = f"{PYTHON.parent}:{os.environ['PATH']}"
# The tests share what they build of our operators.
CACHE = tempfile.TemporaryDirectory()
os.environ["WARPWISE_CACHE_DIR"] = CACHE.name


class PyTorch(Route):
    def test_triton(self):
        self.expect_route(PYTHON, HERE / "with_triton.py", source=HERE / "with_triton.py")

    def test_tritons_products_on_blackwell(self):
        result = self.check("--arch=100", PYTHON, HERE / "with_triton_products.py")
        self.expect(result, 0, r"(?s)all are right.*8 kernels ran.*no findings.*[1-9] suppressed")

    def test_a_race_in_one_triton_program_gives_both_lines_and_a_fix_that_works(self):
        script = HERE / "with_triton_scalar.py"
        racy = self.check(PYTHON, script, "racy")
        self.expect(racy, 66, r"fix: put tl\.debug_barrier\(\)")
        self.assertEqual(
            set(re.findall(r"^ +at .*scalar\.py:(\d+)", racy.stderr, re.M)), set(racing_lines(script))
        )
        self.expect(self.check(PYTHON, script, "careful"), 0, r"(?s)^7\n.*no findings")

    def test_tritons_own_stores_to_shared_memory_are_a_vendor_race(self):
        script = HERE / "with_triton_reduction.py"
        self.expect(self.check(PYTHON, script), 0, r"(?s)256\.0.*no findings")
        self.expect(
            self.check("--show-vendor-races", PYTHON, script), 0, "note: data-race: two writes.*shared memory"
        )

    def test_a_tuner_runs_each_configuration_once_in_every_run(self):
        for name in ("first", "moved"):
            script = shutil.copy(HERE / "with_tuner.py", self.folder / f"{name}.py")
            result = self.check(PYTHON, script)
            self.expect(
                result,
                66,
                rf"(?s)data-race.*{name}\.py:\d+\n +\| tl\.store.*races\n.*5 kernels ran.*1 finding",
            )
            self.assertEqual(result.stdout, "4\n")

    def test_an_extension(self):
        self.expect_route(PYTHON, HERE / "with_extension.py", self.folder, source=KERNEL)

    def test_what_was_computed_on_the_cpu_is_listed(self):
        script = "import torch; x = torch.eye(2, device='cuda'); print((x @ x).tolist())"
        result = self.check("--allow-unchecked", "--json", "report.json", PYTHON, "-c", script)
        self.expect(result, 0, r"(?s)\[\[1.0, 0.0\], \[0.0, 1.0\]\].*not checked.*aten::eye, aten::mm")
        self.assertEqual(
            json.loads((self.folder / "report.json").read_text())["unchecked"], ["aten::eye", "aten::mm"]
        )

    def test_operators_on_two_streams_race(self):
        script = (
            "import torch; x = torch.ones(8, device='cuda'); other = torch.cuda.Stream()\n"
            "{}\nwith other: x += 1"
        )
        waiting = script.format("other.wait_stream(torch.cuda.current_stream())")
        self.expect(self.check("--allow-unchecked", PYTHON, "-c", waiting), 0, "no findings")
        self.expect(self.check(PYTHON, "-c", script.format("")), 66, "data-race")

    def test_ordinary_tests(self):
        files = HERE / "with_operators.py", HERE / "with_gpu_forms.py"
        result = self.check(PYTHON, "-m", "pytest", "-p", "no:cacheprovider", *files)
        self.expect(result, 0, r"(?s)\d+ passed.*no findings")

    def expect_problems_of_tensors(self, setting, only=""):
        """Runs with_tensors.py."""
        script = HERE / "with_tensors.py"
        arguments = ["-p", "no:cacheprovider", "--junitxml=tests.xml", "-k", only, script]
        result = self.check("env", *setting, PYTHON, "-m", "pytest", *arguments)
        self.expect(result, 69 if not only else 66, r"\d+ failed, \d+ passed")
        marked = {text.rpartition("# ")[2]: i for i, text in enumerate(script.read_text().splitlines(), 1)}
        for case in ElementTree.parse(self.folder / "tests.xml").iter("testcase"):
            name = case.get("name")
            shown = "".join(each.text for each in case if each.tag in ("failure", "error"))
            kind, _, mark = name.partition("[")[0].partition("_finds_")[2].partition("__")
            with self.subTest(name):
                expected = (
                    "its dropout is not simulated" if "refused" in name else kind.replace("_", "-") or "^$"
                )
                self.assertRegex(shown, expected)
                if mark:
                    self.assertRegex(
                        shown, rf"(bytes, allocated at|the host writes.*\n +at) {script}:{marked[mark]}\b"
                    )

    def test_each_tensor_has_bounds_a_lifetime_and_contents(self):
        self.expect_problems_of_tensors([])

    def test_tensors_with_the_allocators_other_settings(self):
        for setting in (
            "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
        ):
            with self.subTest(setting):
                self.expect_problems_of_tensors([setting], only="out_of_bounds or unwritten or after_a_fault")

    def test_operators_and_formulas_from_a_wheel_with_no_nvcc(self):
        package, script = self.folder / "package", HERE / "with_formula.py"
        install = [PYTHON, "-m", "pip", "install", "--no-deps", "--target", package]
        output_of(PYTHON, "-m", "pip", "install", "--upgrade", "pip")
        output_of(*install, "-C", "cmake.define.WARPWISE_BUILD_CHECKER=OFF", HERE.parents[2])
        python = ["env", f"PYTHONPATH={package}", f"WARPWISE_CACHE_DIR={self.folder / 'cache'}", PYTHON]
        wanted = ["--arch", "9.0", "--types", "f32", "--operators", "softmax", "--formulas", script]
        output_of(*python, "-m", "warpwise", "build", *wanted, "--wheel", self.folder / "dist")
        output_of(*install, *(self.folder / "dist").iterdir())
        shutil.rmtree(self.folder / "cache")

        program = (
            f"import runpy, shutil, sys; sys.path.append({str(package)!r})\n"
            "shutil.which = lambda name: None\n"
            f"runpy.run_path({str(script)!r}, run_name='__main__')"
        )
        without_nvcc = ["env", python[2], PYTHON, "-c", program]
        self.expect(self.check(*without_nvcc, "careful"), 0, "2 kernels ran.*no findings")
        racy = self.check(*without_nvcc, "racy")
        self.expect(racy, 66, rf"data-race.*\n.*\n +at .*with_formula\.py:{racing_lines(script)[0]}\n")
        self.assertFalse((self.folder / "cache").exists())

    def test_wrong_arguments_launch_nothing(self):
        script = HERE.parents[1] / "pytorch/arguments_test.py"
        result = self.check("--allow-unchecked", PYTHON, script)
        self.expect(result, 0, r"(?s)Ran \d+ tests.*OK.*no kernel ran")

    def test_formulas_in_python(self):
        command = [PYTHON, HERE.parents[1] / "pytorch/formulas_test.py", "Mistakes", "GatedNorm"]
        result = self.check(*command)
        self.expect(result, 0, r"(?s)Ran \d+ tests.*OK.*no findings")

    def test_a_decode_step_of_tiny_models(self):
        tests = HERE.parents[1] / "pytorch"
        self.expect(
            self.check(PYTHON, tests / "generate_test.py", "Tiny"), 0, r"(?s)Ran \d+ tests.*OK.*no findings"
        )
        self.expect(
            self.check(PYTHON, tests / "decode_test.py", "Bf16"), 0, r"(?s)Ran \d+ tests.*OK.*no findings"
        )
        racy = self.check(PYTHON, tests / "generate_test.py", "WithoutAWait")
        self.expect(racy, 66, r"(?s)data-race.*rotate_and_append_heads")

    def test_a_mixture_of_experts_and_the_block_formats(self):
        result = self.check(PYTHON, HERE.parents[1] / "pytorch/moe_test.py", "Layer", "Formats")
        self.expect(result, 0, r"(?s)Ran \d+ tests.*OK.*no findings")

    def test_the_whole_sampler(self):
        result = self.check("--strict", PYTHON, HERE.parents[1] / "pytorch/sampling_test.py")
        self.expect(result, 0, r"(?s)Ran \d+ tests.*OK.*no findings")

    def test_the_all_reduce_with_streams_as_ranks(self):
        result = self.check("--strict", PYTHON, HERE.parents[1] / "pytorch/all_reduce_test.py")
        self.expect(result, 0, r"(?s)Ran \d+ tests.*OK.*no findings")

    def test_how_our_operators_behave_towards_autograd(self):
        script = HERE.parents[1] / "pytorch/behaviour_test.py"
        result = self.check(PYTHON, script)
        self.expect(result, 0, r"(?s)Ran \d+ tests.*OK.*no findings")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
