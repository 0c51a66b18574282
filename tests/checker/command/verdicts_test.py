"""Status 0 means that the program was checked as a GPU would run it, and no run costs a file.

usage: verdicts_test.py CHECKER
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from command import CHECKER, FOLDER, CommandTest, build, check

SOURCE = Path(__file__).with_name("verdicts.cu")
NEW_CALLS = SOURCE.with_name("new_driver_calls.py")


def built_for(*targets):
    """Each target is a virtual architecture and the code made from it."""
    flags = [f"-gencode=arch=compute_{virtual},code={code}" for virtual, code in targets]
    return build("-cudart=shared", *flags, source=SOURCE)


def program():
    return built_for((90, "compute_90"))


class Verdicts(CommandTest):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=FOLDER.name))
        self.report = self.folder / "report.json"

    def written(self, key):
        return json.loads(self.report.read_text())[key]

    def test_only_our_own_report_is_written_over(self):
        others = (
            Path(program()).read_bytes(),
            b"int main() {}",
            b"[]",
            b'{"format_version": 1, "findings": []}',
            b'{"$schema": "", "runs": [{"tool": {"driver": {"name": "CodeQL"}}}]}',
        )
        link = self.folder / "link"
        link.symlink_to(self.report)
        for content in others:
            self.report.write_bytes(content)
            for option in ("--json", "--sarif"):
                for named in (self.report, link):
                    self.expect(check(option, named, "100"), 64, "is not a report of warpwise-check")
                    self.expect(check(option, named, program()), 64, "is not a report of warpwise-check")
                    self.expect(check(option, named, "--nonsense"), 64, "nonsense")
                    self.assertEqual(self.report.read_bytes(), content)
        self.report.write_text("")
        for option in ("--sarif", "--sarif", "--json", "--json"):
            self.expect(check(option, self.report, program()), 0, "no findings")

    def test_what_the_program_writes_to_the_reports_path_stays(self):
        script = f'echo results > "{self.report}"; "$0"'
        self.expect(check("--json", self.report, "sh", "-c", script, program()), 64, "during the run")
        self.assertEqual(self.report.read_text(), "results\n")

    def test_a_report_on_the_standard_output_is_added_to_a_log(self):
        self.report.write_text("earlier\n")
        with self.report.open("a") as log:
            subprocess.run(
                [CHECKER, "--json", "/dev/stdout", program()], stdout=log, stderr=subprocess.PIPE, check=True
            )
        self.assertRegex(self.report.read_text(), r'(?s)^earlier\ntarget 900\n\{.*"exit_status": 0')

    def test_a_run_with_no_kernel_is_no_pass(self):
        self.expect(check("true"), 69, "no kernel ran.*--allow-unchecked")
        self.expect(check("false"), 1, "failed with status 1")
        for option in ("--allow-unchecked", "--no-check"):
            self.expect(check(option, "true"), 0, "no kernel ran")

    def test_a_trap_can_be_expected_but_hides_no_later_kernel(self):
        self.expect(check(program(), "stop"), 66, "trap: the assertion `threadIdx.x == 1` fails")
        known = self.folder / "known"
        known.write_text("trap stop\n")
        for options in (["--ignore", "trap"], ["--suppress", known]):
            self.expect(check(*options, program(), "stop"), 0, "no findings, 1 suppressed")
            self.expect(
                check(*options, program(), "stop_early"),
                69,
                "not checked: 1 of the launched kernels.*never ran",
            )

    def test_failed_calls_are_listed(self):
        self.expect(
            check("--json", self.report, program(), "bad_calls"), 0, "a call failed: cudaMemset returned"
        )
        listed = [f"{name} returned cudaErrorInvalidValue" for name in ("cudaFree", "cudaMemset")]
        self.assertEqual(self.written("failed_calls"), listed)

    def test_older_ptx_is_named(self):
        older = built_for((75, "[sm_75,compute_75]"))
        self.expect(
            check("--json", self.report, older), 0, "simulated sm_90, from PTX for compute_75; no findings"
        )
        self.assertEqual(self.written("ptx_targets"), [75])
        self.expect(check("--arch=75", older), 0, "simulated sm_75; no findings")

    def test_the_ptx_must_be_that_of_the_machine_code(self):
        for machine_code, ptx in (("90", "75"), ("90a", "90")):
            mixed = built_for((machine_code, f"sm_{machine_code}"), (ptx, f"compute_{ptx}"))
            self.expect(
                check(mixed), 69, f"Add -gencode arch=compute_{machine_code},code=compute_{machine_code}"
            )
        result = check(built_for((75, "[sm_90,compute_75]"), (90, "compute_90")))
        self.assertEqual((result.returncode, result.stdout), (0, "target 750\n"))

    def test_registers_come_from_machine_code_or_ptxas(self):
        for each in (program(), built_for((75, "[sm_90,compute_75]"), (90, "compute_90"))):
            self.expect(check(each, "registers"), 66, "failed-launch: .*cudaErrorLaunchOutOfResources")
        capped = build("-cudart=shared", "-arch=compute_90", "-maxrregcount=64", source=SOURCE)
        self.expect(check(capped, "registers"), 0, "2 kernels ran")

    def test_registers_that_cannot_be_counted_are_a_gap(self):
        broken = self.folder / "ptxas"
        broken.write_text("#!/bin/sh\necho too old\n")
        broken.chmod(0o755)
        environment = {**os.environ, "CUDACXX": str(self.folder / "nvcc")}
        for options, status in (([], 69), (["--allow-unchecked"], 0)):
            command = [CHECKER, *options, program(), "registers"]
            result = subprocess.run(command, capture_output=True, text=True, env=environment)
            self.expect(result, status, "not checked: whether a GPU has enough registers.*too old")

    def test_every_place_in_sarif_is_in_a_file(self):
        self.expect(check("--sarif", self.report, program(), "unread_launch"), 66, "failed-launch")
        (result,) = self.written("runs")[0]["results"]
        places = [each["physicalLocation"] for each in result["locations"] + result["relatedLocations"]]
        program_file = {"artifactLocation": {"uri": Path(program()).as_uri()}, "region": {"startLine": 1}}
        self.assertEqual(places, [program_file] * 2)

    def test_a_driver_call_of_an_unknown_version_is_refused(self):
        self.expect(check(program(), "version", 13050), 0, "no findings")
        self.expect(check(program(), "version", 13060), 69, "cuCtxGetDevice.* later than 13.5")

    def test_the_driver_has_the_names_of_cuda_13_5(self):
        script = "import ctypes; d = ctypes.CDLL('libcuda.so.1'); d.cuInit(0); d.cuFabricCpyBatchAsync()"
        self.expect(
            check(sys.executable, "-c", script), 69, "calls cuFabricCpyBatchAsync, which is not simulated"
        )

    def test_a_new_form_of_a_driver_call_gets_its_own_arguments(self):
        result = check("--no-check", "--devices=2", sys.executable, NEW_CALLS, "multicast")
        self.assertEqual((result.returncode, result.stdout), (0, "1 0\n"), result.stderr)

    def test_a_concatenated_fat_binary(self):
        for arch in (80, 90):
            result = check("--arch", arch, sys.executable, NEW_CALLS, "concatenated")
            self.assertEqual((result.returncode, result.stdout), (0, f"{arch}0\n"), result.stderr)

    def test_a_package_that_lacks_what_is_hooked_is_refused(self):
        for module, files in (
            ("triton", ["triton/compiler/__init__.py"]),
            ("triton.compiler.compiler", ["triton/compiler/__init__.py", "triton/compiler/compiler.py"]),
            ("cupy", ["cupy/cuda/__init__.py", "cupy/cuda/compiler.py"]),
            ("numba.cuda.dispatcher", ["numba/cuda/__init__.py", "numba/cuda/dispatcher.py"]),
            ("torch", []),
        ):
            folder, package = Path(tempfile.mkdtemp(dir=self.folder)), module.partition(".")[0]
            for file in (f"{package}/__init__.py", *files):
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_text("__version__ = '99.1'")
            guarded = f"import sys; sys.path.insert(0, {str(folder)!r})\n"
            guarded += f"try: import {module}\nexcept Exception: pass"
            with self.subTest(module):
                self.expect(
                    check("--allow-unchecked", sys.executable, "-c", guarded), 69, f"{package} 99.1 lacks"
                )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
