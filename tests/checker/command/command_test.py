"""warpwise-check as its users meet it. usage: command_test.py CHECKER RUNTIME_LIBRARY REAL_RUNTIME_LIBRARY"""

import functools
import json
import os
import pty
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from toolkit import NVCC, output_of

CHECKER, OUR_RUNTIME, REAL_RUNTIME = sys.argv[1:4]
SOURCE = Path(__file__).with_name("tickets.cu")
FOLDER = tempfile.TemporaryDirectory(prefix="with spaces é ")
USUAL = ("-cudart=shared", "-lineinfo", "-arch=compute_80")


@functools.cache
def build(*flags):
    program = Path(FOLDER.name, f"program{build.cache_info().currsize}")
    output_of(NVCC, *flags, SOURCE, "-o", program.name, folder=program.parent)
    return str(program)


def check(*arguments):
    environment = {**os.environ, "CUDACXX": NVCC}
    return subprocess.run([CHECKER, *map(str, arguments)], capture_output=True, text=True, env=environment)


def symbols(library):
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    return {line.split()[2].partition("@")[0] for line in lines if line.split()[1] != "A"}


class Command(unittest.TestCase):
    def expect(self, result, status, pattern):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr, pattern)

    def expect_tickets(self, result, device="sm_90, 16 SMs"):
        self.expect(result, 0, "1 kernel ran to the end on a simulated .*no findings")
        heading, _, order = result.stdout.partition(":")
        self.assertEqual((heading, sorted(map(int, order.split()))), (device, list(range(64))))

    def test_a_seed_decides_the_run(self):
        orders = [check("--seed", seed, build(*USUAL)).stdout for seed in (5, 5, 6)]
        self.assertEqual(orders[0], orders[1])
        self.assertNotEqual(orders[0], orders[2])
        self.assertEqual(check("--seed=5", "--schedules=2", build(*USUAL)).stdout, orders[0] + orders[2])

    def test_options_choose_the_device(self):
        self.expect_tickets(check("--arch", 100, "--sms", 3, "--", build(*USUAL)), "sm_100, 3 SMs")

    def test_the_program_keeps_its_status_and_arguments(self):
        self.expect(check(build(*USUAL), "fail", "--arch", "--help"), 3, "failed with status 3")
        self.expect(check("sh", "-c", "kill -SEGV $$"), 139, "status 139")

    def test_other_ways_of_building(self):
        for flags in (
            ["-G"],
            ["-rdc=true", "--default-stream=per-thread"],
            ["-Xfatbin=-compress-all", "-arch=sm_90a"],
        ):
            with self.subTest(flags):
                self.expect_tickets(check(SOURCE, *flags))

    def test_kernels_in_a_library_that_python_loads(self):
        library = build(*USUAL, "-shared", "-Xcompiler=-fPIC")
        script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).run(sys.argv[2].encode())"
        self.expect_tickets(check("--", sys.executable, "-c", script, library, ""))
        self.expect(check(sys.executable, "-c", script, library, "overflow"), 66, "out-of-bounds")

    def test_findings_and_refusals_of_children_whose_status_is_lost(self):
        self.expect(
            check("sh", "-c", '"$0" overflow; "$0" overflow; true', build(*USUAL)), 66, "seen 2 times"
        )
        self.expect(check("sh", "-c", '"$0" ipc; true', build(*USUAL)), 69, "cudaIpcCloseMemHandle")

    def test_a_finding_in_text_and_json(self):
        report = Path(FOLDER.name, "report.json")
        line = next(i for i, text in enumerate(SOURCE.read_text().splitlines(), 1) if "+ shift]" in text)
        result = check("--json", report, "--seed", 9, build(*USUAL), "overflow")
        self.expect(
            result, 66, rf"(?s)the variable .*order.*at {re.escape(str(SOURCE))}:{line}\n.*fix: .*--seed 9"
        )
        content = json.loads(report.read_text())
        (finding,) = content["findings"]
        self.assertEqual(
            (content["format_version"], content["exit_status"], finding["kind"]), (1, 66, "out-of-bounds")
        )
        self.assertEqual(
            finding["sites"][0]["lines"],
            [{"file": str(SOURCE), "line": line, "function": "(anonymous namespace)::take_tickets(int)"}],
        )

    def test_no_kernel_goes_unrun(self):
        self.expect(check(build(*USUAL), "overflow_unwatched"), 66, "out-of-bounds")
        self.expect(check(build(*USUAL), "leave"), 69, "ended before 1 of its kernels had run")

    def test_what_is_not_simulated_is_refused_by_name(self):
        self.expect(
            check(build(*USUAL), "mma"),
            69,
            r"multiply_matrices.*mma\.sync.*tickets.cu:\d+.*tensor cores.*GPU",
        )
        self.expect(check(build(*USUAL), "texture"), 69, r"sample.*tex\.1d.*textures")

    def test_programs_that_cannot_be_run(self):
        self.expect(check(build("-arch=compute_80", "-Xcompiler=-static")), 69, "without -static")
        for runtime in ("-cudart=shared", "-cudart=static"):
            self.expect(
                check(build(runtime, "-gencode=arch=compute_90,code=sm_90")), 69, "no PTX.*-arch=sm_90"
            )
        self.expect(check("--arch", 75, build(*USUAL)), 69, "PTX is for sm_80.*-arch=sm_75")
        self.expect(check(SOURCE, "--no-such-flag"), 69, "nvcc could not build")

    def test_damaged_fat_binaries(self):
        whole = Path(build(*USUAL)).read_bytes()
        header = whole.rindex(bytes.fromhex("50ed55ba01001000"))
        for name, offset in {"magic": 0, "size": 12, "entry size": 28, "compressed text": 200}.items():
            with self.subTest(name):
                damaged = Path(FOLDER.name, "damaged")
                damaged.write_bytes(whole[: header + offset] + b"\xff" * 4 + whole[header + offset + 4 :])
                damaged.chmod(0o755)
                self.expect(check(damaged), 69, "cannot load .*take_tickets.*(damaged|PTX)")

    def test_findings_can_be_turned_off(self):
        self.expect(check(build(*USUAL), "race"), 66, "data-race: .*tickets")
        self.expect(check("--no-check", build(*USUAL), "race"), 0, "no findings")
        self.expect(check("--ignore", "data-race", build(*USUAL), "race"), 0, "no findings, . suppressed")
        self.expect(check("--ignore", "missing-wait", build(*USUAL), "race"), 66, "data-race")
        self.expect(check("--kernel", "take_", build(*USUAL), "race"), 0, "no findings")
        self.expect(check("--kernel", "count_t", build(*USUAL), "race"), 66, "data-race")

    def test_suppression_files(self):
        file = Path(FOLDER.name, "known findings")
        file.write_bytes(b"# ours\nmissing-wait other")
        self.expect(check("--write-suppressions", file, build(*USUAL), "race"), 66, "data-race")
        self.assertEqual(file.read_text(), "# ours\nmissing-wait other\ndata-race count_threads\n")
        for text, status in {
            file.read_bytes(): 0,
            b"\xef\xbb\xbf\tdata-race   add_care* # caf\xe9\r\n\r\n": 0,
            b"#\rdata-race *::count_threads()\r": 0,
            b"data-race count": 66,
            b"": 66,
        }.items():
            with self.subTest(text):
                file.write_bytes(text)
                self.expect(check("--suppress", file, build(*USUAL), "race"), status, "finding")

    def test_malformed_suppression_files(self):
        file = Path(FOLDER.name, "malformed")
        for text, message in {
            b"\ndata-rice f": "malformed:2: 'data-rice' is no kind",
            b"deadlock *": "malformed:1: 'deadlock' is no kind that can be suppressed",
            b"#\r\n#\r\ndata-race # why": "malformed:3: a function's name",
            "data-race f".encode("utf-16"): "malformed:1: this is not UTF-8",
        }.items():
            for option in ("--suppress", "--write-suppressions"):
                with self.subTest(text):
                    file.write_bytes(text)
                    self.expect(check(option, file, "true"), 64, message)
                    self.assertEqual(file.read_bytes(), text)

    def test_a_long_run_shows_progress_only_on_a_terminal(self):
        ours, theirs = pty.openpty()
        with subprocess.Popen([CHECKER, "sleep", "2.7"], stderr=theirs):
            self.assertNotIn("schedule 1 of 1", check("sleep", "2.7").stderr)
        self.assertIn(b"2 s, schedule 1 of 1", os.read(ours, 4096))

    def test_wrong_usage(self):
        for arguments in (
            [],
            ["--arch", 70, "true"],
            ["--seed", -1, "true"],
            ["--sms", 0, "true"],
            ["--jobs", 0, "true"],
            ["--nonsense", "true"],
            ["--seed"],
            ["--kernel", "(", "true"],
            ["--ignore", "deadlock", "true"],
            ["--suppress", "missing", "true"],
            ["no-such-program"],
            ["missing.cu"],
            ["--json", "/no/such/folder/a", "true"],
        ):
            with self.subTest(arguments):
                self.expect(check(*arguments), 64, ".")
        self.assertIn("--schedules", check("--help").stdout)

    def test_the_runtime_has_every_name_of_the_real_one_and_no_stray_one(self):
        ours = symbols(OUR_RUNTIME)
        self.assertEqual(symbols(REAL_RUNTIME) - ours, set())
        self.assertEqual({name for name in ours if not re.match("(__)?cuda|cu[A-Z]|warpwise_", name)}, set())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
