"""Checks that each statement under an `// ERROR: text` comment fails with that error and no other.

One under `// WARNING: text` compiles, with that warning. The file must compile with all of them
removed, and then give no warning of ours.

One run of nvcc on the whole file settles each statement that gets its error there, and no other. The rest are
compiled one by one, since a template reports its error only to the first statement that uses it.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from toolkit import try_compile

CASE = re.compile(r"// (ERROR|WARNING): (.+)\n[^;]*;")
MESSAGES = {"ERROR": re.compile(r": error\b.*"), "WARNING": re.compile(r": warning.*warpwise: .*")}


def settled_together(source: str, cases: list[re.Match[str]]) -> list[re.Match[str]]:
    owners = {
        source.count("\n", 0, case.start()) + 1 + line: case
        for case in cases
        for line in range(case[0].count("\n") + 1)
    }
    errors: dict[re.Match[str], list[str]] = {case: [] for case in cases}
    for message in re.split(r"\n(?=\S)", try_compile(source, "-ptx").stdout):
        if error := MESSAGES["ERROR"].search(message):
            lines = re.findall(r"(?:case\.cu\(|at line (?=\d+ of case\.cu))(\d+)", message)
            if not lines or int(lines[-1]) not in owners:
                return []
            errors[owners[int(lines[-1])]].append(error[0])
    return [
        case
        for case, found in errors.items()
        if case[1] == "ERROR" and len(found) == 1 and case[2] in found[0]
    ]


def failures(source: str) -> Iterator[str]:
    cases = list(CASE.finditer(source))
    if not cases:
        yield "the file has no ERROR comment"
    control = try_compile(CASE.sub("", source), "-ptx")
    if control.returncode != 0 or MESSAGES["WARNING"].search(control.stdout):
        yield f"the file does not compile cleanly without its misuses:\n{control.stdout}"
    settled = settled_together(source, cases)
    for case in (each for each in cases if each not in settled):
        alone = CASE.sub("", source[: case.start()]) + case[0] + CASE.sub("", source[case.end() :])
        result = try_compile(alone, "-ptx")
        found = MESSAGES[case[1]].findall(result.stdout)
        if len(found) != 1 or case[2] not in found[0] or (result.returncode == 0) != (case[1] == "WARNING"):
            yield f"{case[0]}\ngave instead:\n{result.stdout or 'no message'}"


if __name__ == "__main__":
    sys.exit("\n\n".join(failures(Path(sys.argv[1]).read_text())) or None)
