"""Checks that each statement under an `// ERROR: text` comment fails with that error and no other.

One under `// WARNING: text` compiles, with that warning. Each is compiled with the others removed, and the
file must compile with all removed, and then give no warning of ours.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from toolkit import try_compile

CASE = re.compile(r"// (ERROR|WARNING): (.+)\n[^;]*;")
MESSAGES = {"ERROR": re.compile(r": error\b.*"), "WARNING": re.compile(r": warning.*warpwise: .*")}


def failures(source: str) -> Iterator[str]:
    cases = list(CASE.finditer(source))
    if not cases:
        yield "the file has no ERROR comment"
    control = try_compile(CASE.sub("", source), "-ptx")
    if control.returncode != 0 or MESSAGES["WARNING"].search(control.stdout):
        yield f"the file does not compile cleanly without its misuses:\n{control.stdout}"
    for case in cases:
        alone = CASE.sub("", source[: case.start()]) + case[0] + CASE.sub("", source[case.end() :])
        result = try_compile(alone, "-ptx")
        found = MESSAGES[case[1]].findall(result.stdout)
        if len(found) != 1 or case[2] not in found[0] or (result.returncode == 0) != (case[1] == "WARNING"):
            yield f"{case[0]}\ngave instead:\n{result.stdout or 'no message'}"


if __name__ == "__main__":
    sys.exit("\n\n".join(failures(Path(sys.argv[1]).read_text())) or None)
