"""CuPy, Numba, cuda-python and pytest. usage: python_test.py CHECKER PYTHON"""

import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

from routes import HERE, KERNEL, Route

PYTHON = Path(sys.argv[2]).absolute()


class Packages(Route):
    def test_cupy(self):
        for compiler in ("nvrtc", "nvcc"):
            with self.subTest(compiler):
                self.expect_route(PYTHON, HERE / "with_cupy.py", compiler, source=KERNEL)

    def test_numba(self):
        self.expect_route(PYTHON, HERE / "with_numba.py", source=HERE / "with_numba.py")

    def test_cuda_python(self):
        self.expect_route(PYTHON, HERE / "with_cuda_python.py", source=KERNEL)


class Plugin(Route):
    def pytest(self, *options, only=""):
        """Returns the run, and what each test that failed shows."""
        arguments = ["-p", "no:cacheprovider", "--junitxml=tests.xml", "-k", only, HERE / "with_pytest.py"]
        result = self.check(*options, "--", PYTHON, "-m", "pytest", *arguments)
        problems = {}
        for case in ElementTree.parse(self.folder / "tests.xml").iter("testcase"):
            problems[case.get("name")] = "".join(
                each.text for each in case if each.tag in ("failure", "error")
            )
        return result, problems

    def test_a_finding_fails_only_the_test_that_caused_it(self):
        result, problems = self.pytest(only="not refused")
        self.expect(result, 66, "data-race")
        self.assertEqual(len(problems), 11)
        for name, shown in problems.items():
            with self.subTest(name):
                kind = name.partition("_finds_")[2].partition("__")[0].replace("_", "-")
                self.assertRegex(shown, kind or "^$")

    def test_a_refusal_fails_its_test_and_the_rest_run(self):
        result, problems = self.pytest(only="refused or clean_at_the_end")
        self.expect(result, 69, "1 failed, 1 passed")
        self.assertIn("cudaFreeArray", problems["test_refused"])

    def test_a_suppressed_finding_fails_nothing(self):
        (self.folder / "known").write_text("data-race rotate_values\nunwritten-shared rotate_values\n")
        self.expect(self.pytest("--suppress", "known", only="data_race")[0], 0, "no findings, . suppressed")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
