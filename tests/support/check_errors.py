"""Checks that each statement under an `// ERROR: text` comment fails to compile, with that text first.

Each is compiled with the others removed, and the file must compile with all removed.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from toolkit import try_compile

CASE = re.compile(r"// ERROR: (.+)\n[^;]*;")


def failures(source: str) -> Iterator[str]:
    cases = list(CASE.finditer(source))
    if not cases:
        yield "the file has no ERROR comment"
    if (control := try_compile(CASE.sub("", source), "-ptx")).returncode != 0:
        yield f"the file does not compile without its misuses:\n{control.stdout}"
    for case in cases:
        alone = CASE.sub("", source[: case.start()]) + case[0] + CASE.sub("", source[case.end() :])
        output = try_compile(alone, "-ptx").stdout
        first_error = re.search(r"error.*", output)
        if not first_error or case[1] not in first_error[0]:
            yield f"{case[0]}\ngave instead:\n{output or 'no error'}"


if __name__ == "__main__":
    sys.exit("\n\n".join(failures(Path(sys.argv[1]).read_text())) or None)
