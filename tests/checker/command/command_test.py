"""warpwise-check as its users meet it. usage: command_test.py CHECKER RUNTIME_LIBRARY REAL_RUNTIME_LIBRARY"""

import json
import os
import pty
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from command import CHECKER, FOLDER, SOURCE, USUAL, CommandTest, build, check
from toolkit import INCLUDE, output_of

OUR_RUNTIME, REAL_RUNTIME = sys.argv[2:4]


def symbols(library):
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    return {line.split()[2].partition("@")[0] for line in lines if line.split()[1] != "A"}


class Command(CommandTest):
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

    def test_an_architecture_as_other_tools_spell_it(self):
        for spelling in ("sm_80", "compute_80", "SM80", "8.0"):
            self.expect_tickets(check("--arch", spelling, build(*USUAL)), "sm_80, 16 SMs")
        self.expect_tickets(check("--arch=sm_90a", build(*USUAL)))

    def test_a_source_is_built_for_the_suffix_of_the_architecture(self):
        source = Path(FOLDER.name, "specific.cu")
        source.write_text(
            "#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)\n#error\n#endif\n"
            + Path(SOURCE).read_text()
        )
        self.expect_tickets(check("--arch=sm_90a", source))
        self.expect(check("--arch=sm_90", source), 69, "nvcc could not build")

    def test_numbers_are_decimal(self):
        self.expect_tickets(check("--sms", "010", build(*USUAL)), "sm_90, 10 SMs")
        for typed, meant in {"010": 10, "09": 9, "0x10": 16, 2**64 - 1: 2**64 - 1}.items():
            self.expect(check("--seed", typed, "false"), 1, f"--seed {meant}\n")
        for wrong in (2**64, "1e3", "1.5", "ten"):
            self.expect(check("--seed", wrong, "true"), 64, f"{wrong} is not a whole number")

    def test_sources_with_names_that_nvcc_cannot_take(self):
        folder = Path(FOLDER.name, "$HOME, it's")
        folder.mkdir()
        (folder / "beside.h").write_text("__global__ void fill(int* p);")
        text = (
            '#include "beside.h"\n__global__ void fill(int* p) { *p = threadIdx.x; }\n'
            "int main() { int* p; cudaMalloc(&p, 4); fill<<<1, 2>>>(p); cudaDeviceSynchronize(); }"
        )
        Path(FOLDER.name, "beside.h").touch()
        for source in (folder / "a$b,`c`.cu", Path(FOLDER.name, "K.CU"), Path(FOLDER.name, "settings.cu")):
            with self.subTest(source):
                source.write_text(text)
                self.expect(check(source), 66, f"at {re.escape(str(source))}:2\n")
        (folder / 'a"b.cu').write_text(text)
        self.expect(check(folder / 'a"b.cu'), 69, "double quote.*Rename")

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
        self.expect(check("sh", "-c", '"$0" array; true', build(*USUAL)), 69, "cudaFreeArray")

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
        function = "(anonymous namespace)::take_tickets(int)"
        text = SOURCE.read_text().splitlines()[line - 1].strip()
        self.assertEqual(
            finding["sites"][0]["lines"],
            [{"file": str(SOURCE), "line": line, "function": function, "text": text}],
        )

    def test_a_line_that_only_began_alike_is_no_harm(self):
        with tempfile.NamedTemporaryFile() as runs:
            script = '"$0" race >/dev/null; echo >>"$1"; n=$(wc -l <"$1"); echo $((n > 3 ? n : 0))'
            result = check("--show-harm", "sh", "-c", script, build(*USUAL), runs.name)
        self.expect(result, 66, "harm: none was seen")

    def test_a_finding_quotes_its_lines(self):
        result = check(build(*USUAL), "race")
        self.expect(
            result, 66, r"(?s)\| __global__ void count_threads.*through.*\| __device__ void add_carelessly"
        )

    def test_a_finding_in_a_formula_begins_with_the_formulas_line(self):
        source, report = Path(FOLDER.name, "formula.cu"), Path(FOLDER.name, "formula.sarif")
        source.write_text("""#include <warpwise/rowwise.cuh>
            struct fill {
              float* to;
              template <class Row> __device__ void operator()(Row row) const {
                row.store(to, row.columns());
              }
            };
            int main() {
              float* to;
              cudaMalloc(&to, 16);
              const auto shape = warpwise::row_shape<float, 8>(1, 8);
              return !warpwise::for_each_row(shape, nullptr, fill{to}).ok() || cudaDeviceSynchronize();
            }""")
        result = check("--sarif", report, build(*USUAL, "-std=c++17", f"-I{INCLUDE}", source=source))
        self.expect(result, 66, r"out-of-bounds.*\n.*\n +at .*formula\.cu:5\n.*row\.store")
        place = json.loads(report.read_text())["runs"][0]["results"][0]["locations"][0]["physicalLocation"]
        self.assertEqual(place["region"], {"startLine": 5})

    def test_long_names_lose_their_template_arguments(self):
        source = Path(FOLDER.name, "long_names.cu")
        # The second is too long for the demangler.
        source.write_text("""#include <utility>
            namespace tiles { template <class Shape> __global__ void fill(int* p) { *p = threadIdx.x; } }
            template <class Shape> __global__ void clear(int* p) { *p = -threadIdx.x; }
            int main() {
              int* p;
              cudaMalloc(&p, 4);
              clear<std::make_integer_sequence<int, 120>><<<1, 2>>>(p);
              tiles::fill<std::make_integer_sequence<int, 600>><<<1, 2>>>(p);
              cudaDeviceSynchronize();
            }""")
        self.expect(check(source), 66, r"(?s) in clear<\.\.\.>, with .* in tiles::fill<\.\.\.>, with ")

    def test_source_text_stays_text(self):
        source = Path(FOLDER.name, "odd [name].cu")
        report = Path(FOLDER.name, "odd.sarif")
        source.write_bytes(
            b"\r__global__ void fill(int* p) {\r\n"
            b"\tauto f = [&] { *p = threadIdx.x; }; f(); // \x1b[2J {}\r\n}\r\n"
            b"int main() { int* p; cudaMalloc(&p, 4); fill<<<1, 2>>>(p); cudaDeviceSynchronize(); }"
        )
        self.expect(check("--sarif", report, source), 66, r"\| auto f = .* f\(\); //  \[2J \{\}\n")
        place = json.loads(report.read_text())["runs"][0]["results"][0]["locations"][0]["physicalLocation"]
        self.assertEqual(place, {"artifactLocation": {"uri": source.as_uri()}, "region": {"startLine": 3}})

    def test_sarif(self):
        report = Path(FOLDER.name, "report.sarif")

        def run_in_sarif(*command):
            status = check("--sarif", report, *command).returncode
            (run,) = json.loads(report.read_text())["runs"]
            self.assertEqual(run["invocations"][0]["exitCode"], status)
            return run["results"], run["invocations"][0]

        results, invocation = run_in_sarif(build(*USUAL), "race")
        self.assertEqual({each["ruleId"] for each in results}, {"data-race"})
        self.assertRegex(results[0]["message"]["text"], "tickets.*Fix: .*--seed 0")
        self.assertEqual((len(results[0]["relatedLocations"]), invocation["executionSuccessful"]), (2, True))
        self.assertEqual(run_in_sarif("--ignore=data-race", build(*USUAL), "race")[0], [])
        results, invocation = run_in_sarif(build(*USUAL), "array")
        self.assertEqual((results, invocation["executionSuccessful"]), ([], False))
        self.assertIn("cudaFreeArray", invocation["toolExecutionNotifications"][0]["message"]["text"])
        self.expect(check("--sarif", report, "--arch=70", "true"), 64, ".")
        self.assertFalse(report.exists())

    def test_no_kernel_goes_unrun(self):
        self.expect(check(build(*USUAL), "overflow_unwatched"), 66, "out-of-bounds")
        self.expect(check(build(*USUAL), "leave"), 69, "ended before 1 of its kernels had run")

    def test_what_is_not_simulated_is_refused_by_name(self):
        self.expect(
            check(build(*USUAL), "mma"),
            69,
            r"multiply_matrices.*mma\.sp.*tickets.cu:\d+.*sparse matrices.*GPU",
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
            b"data-race count_threads\t# why": 0,
            b"data-race count_threads#why": 0,
            b"data-race count": 66,
            b"": 66,
        }.items():
            with self.subTest(text):
                file.write_bytes(text)
                self.expect(check("--suppress", file, build(*USUAL), "race"), status, "finding")

    def test_a_suppression_with_parameters_as_people_type_them(self):
        file = Path(FOLDER.name, "typed")
        for function, status in {
            "add_amount(int const*, int)": 0,
            "add_amount(const int *, int)": 0,
            "add_amount ( const int*,int )": 0,
            "add_amount(float *, int)": 66,
            "amount(const int *, int)": 66,
        }.items():
            with self.subTest(function):
                file.write_text(f"data-race {function}")
                self.expect(
                    check("--suppress", file, build(*USUAL), "race_with_parameters"), status, "finding"
                )

    def test_suppressions_that_match_nothing_are_listed(self):
        file, report = Path(FOLDER.name, "stale"), Path(FOLDER.name, "stale.json")
        file.write_text("data-race count_threads\n\ndata-race renamed\ndata-race f()::{lambda()#2}\n")
        result = check("--suppress", file, "--ignore=missing-wait", "--json", report, build(*USUAL), "race")
        unused = [f"{file}:3: data-race renamed", f"{file}:4: data-race f()::{{lambda()#2}}"]
        self.assertEqual((result.returncode, re.findall("matched nothing: (.*)", result.stderr)), (0, unused))
        self.assertEqual(json.loads(report.read_text())["unused_suppressions"], unused)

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
        command = ["--timeout", "3", build(*USUAL, source=SOURCE.with_name("long.cu"))]
        ours, theirs = pty.openpty()
        with subprocess.Popen([CHECKER, *command], stderr=theirs):
            self.assertNotIn("kernels done", check(*command).stderr)
        self.assertRegex(os.read(ours, 4096), rb"2 s, 1 of 2 kernels done; count_up.* 0 of 1 blocks")

    def test_wrong_usage(self):
        for arguments in (
            [],
            ["--arch", 70, "true"],
            ["--seed", -1, "true"],
            ["--sms", 0, "true"],
            ["--jobs", 0, "true"],
            ["--timeout", 0, "true"],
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
        expected = "(__)?cuda|cu[A-Z]|nvml[A-Z]|warpwise_"
        self.assertEqual({name for name in ours if not re.match(expected, name)}, set())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
