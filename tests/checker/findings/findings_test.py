"""Runs each scenario of a source file and its twin under warpwise-check, on many seeds.

usage: findings_test.py CHECKER PROGRAM SOURCE [SCENARIO...]

Comments above `SCENARIO(name)`:
    // FINDING kind: regex      the wrong form must give this finding on every seed
    // NOTE regex               without --strict that is only a note, which is harmless for this reason
    // ONCE                     all its races have one cause, so it gives one finding
    // HARM                     seed 0 gives the right results, and --show-harm finds a run that does not
    // ADVICE regex             its fix says this, and the fixed form does so; "none" for no fix
    // ALSO kind kind...        other kinds that it may give
    // NEVER regex              no finding of the wrong form may say this
    // RARE                     only some schedules reach it: seed 0 must not, and --schedules must
    // OPTIONS --sms 1          for warpwise-check
Those in the folder blackwell run with --arch 100.
Each kind that a file finds must have an ADVICE, there or in another file.
A scenario with no FINDING is only run as `fixed`. The line after `// SITE name other...` must be named by the
finding of each of those scenarios, and each of the finding's sites must be at such a line.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

SEEDS = 20


def scenarios(source):
    text = source.read_text()
    for comments, name in re.findall(r"((?:^//.*\n)*)SCENARIO\((\w+)\)", text, re.M):
        notes = dict(
            re.findall(r"^// (FINDING|NOTE|ONCE|HARM|ADVICE|ALSO|NEVER|OPTIONS|RARE) ?(.*)", comments, re.M)
        )
        marked = {
            text.count("\n", 0, found.end()) + 1
            for found in re.finditer(r"(?: *// SITE .*\n)+", text)
            if name in found[0].split()
        }
        yield name, notes, marked


def check(checker, options, command):
    with tempfile.NamedTemporaryFile() as report:
        run = subprocess.run(
            [checker, "--json", report.name, *options, *command], capture_output=True, text=True
        )
        return run.returncode, json.load(report), run.stderr


def names_lines(finding, source, marked):
    per_site = [
        {each["line"] for each in site["lines"] if Path(each["file"]).name == source.name} & marked
        for site in finding["sites"]
        if site["lines"]
    ]
    return bool(per_site) and all(per_site) and set().union(*per_site) == marked


def has_finding(report, source, notes, marked):
    kind, pattern = notes["FINDING"].split(": ", 1)
    causes = report["notes" if "NOTE" in notes else "findings"]
    if {each["kind"] for each in causes} - {kind, *notes.get("ALSO", "").split()}:
        return False
    if "ONCE" in notes and sum(each["kind"] == kind for each in causes) != 1:
        return False
    return any(
        each["kind"] == kind
        and re.search(pattern, each["summary"])
        and re.search(notes.get("NOTE", "^$"), each["harmless_because"])
        and re.search(notes.get("ADVICE", ""), each["remedy"] or "none")
        and names_lines(each, source, marked)
        for cause in causes
        for each in (cause, *cause["same_cause"])
    )


def problem_with_harm(checker, options, program, name):
    def output_of(*arguments):
        return subprocess.run([checker, *arguments], capture_output=True, text=True).stdout

    right = output_of(*options, program, name, "fixed", "print")
    if output_of(*options, program, name, "wrong", "print") != right:
        return "seed 0 already gives wrong results"
    _, report, text = check(checker, [*options, "--show-harm"], [program, name, "wrong", "print"])
    replays = [each["harm"]["replay"] for each in report["findings"] if each["harm"]["is_shown"]]
    if not replays or output_of(*shlex.split(replays[0])[1:]) in ("", right):
        return f"--show-harm should give a command that shows a wrong result:\n{text}"
    words = shlex.split(replays[0])
    status, _, text = check(checker, words[1:-4], [program, name, "fixed"])
    if status == 66:
        return f"that command should find nothing in the fixed form:\n{text}"
    status, _, text = check(checker, [*options, "--force=write:999.0:999.0"], [program, name, "fixed"])
    if status != 69:
        return f"a command that forces nothing should be refused:\n{text}"
    return None


def problem_with(checker, program, source, name, notes, marked):
    options = notes.get("OPTIONS", "").split()
    if source.parent.name == "blackwell" and "--arch" not in options:
        options += ["--arch", "100"]
    # Some twins only copy, and launch no kernel. Nothing else may go unchecked.
    twin_options = [*options, "--strict", "--allow-unchecked", f"--schedules={SEEDS}"]
    status, report, text = check(checker, twin_options, [program, name, "fixed"])
    if status != 0 or report["gaps"]:
        return f"the fixed form gave status {status}:\n{text}"
    if "FINDING" not in notes:
        return None
    wrong = [program, name, "wrong"]
    runs = [f"--seed={seed}" for seed in range(SEEDS)]
    if "RARE" in notes:
        runs = [f"--schedules={SEEDS}"]
        if check(checker, options, wrong)[0] != 0:
            return "the plainest schedule finds it, so it is no test of the others"
    if "NOTE" in notes:
        status, report, text = check(checker, [*options, "--strict"], wrong)
        if status != 66 or report["notes"]:
            return f"--strict should make a finding of each note, but gave {status}:\n{text}"
    for run in runs:
        status, report, text = check(checker, [*options, run], wrong)
        if "NEVER" in notes and re.search(notes["NEVER"], text):
            return f"{run} should not give /{notes['NEVER']}/:\n{text}"
        if status != (0 if "NOTE" in notes else 66) or not has_finding(report, source, notes, marked):
            return (
                f"{run} should give {notes['FINDING']} at lines {sorted(marked)}, but gave {status}:\n{text}"
            )
    return problem_with_harm(checker, options, program, name) if "HARM" in notes else None


def kinds_without_advice(source):
    def kinds(files, having):
        notes = (case[1] for file in files for case in scenarios(file))
        return {each["FINDING"].split(":")[0] for each in notes if having in each}

    return kinds([source], "FINDING") - kinds(Path(__file__).parent.rglob("*.cu"), "ADVICE")


def main(checker, program, path, *chosen):
    source = Path(path)
    cases = [case for case in scenarios(source) if not chosen or case[0] in chosen]
    problems = {case[0]: problem_with(checker, program, source, *case) for case in cases}
    problems |= {kind: "no scenario applies its advice" for kind in kinds_without_advice(source)}
    for name, problem in problems.items():
        print(f"{name}: {problem or 'ok'}")
    return 1 if not cases or any(problems.values()) else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
