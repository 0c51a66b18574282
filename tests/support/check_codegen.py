"""Checks a CUDA file against the CHECK comments above its `extern "C"` kernels, for every target.

    // CHECK ptx: REGEX                 matches at least once; also `sass` and `resources`
    // CHECK sass x2: REGEX             matches exactly twice
    // CHECK sass sm>=80 x0: REGEX      only for some targets; also sm<80
    // SUFFIX a                         once in a file: from sm_90 on, it is built for targets such as sm_90a

No kernel may use local memory.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from toolkit import Kernel, compile_kernels, targets

CHECK = re.compile(r"// CHECK (ptx|sass|resources)(?: sm>=(\d+))?(?: sm<(\d+))?(?: x(\d+))?: (.+)")


@dataclass
class Check:
    text: str
    pattern: str
    count: int | None = None
    sms: range = range(1000)

    def failure(self, kernel: Kernel) -> str | None:
        text: str = getattr(kernel, self.text)
        found = len(re.findall(self.pattern, text, re.M))
        if found > 0 if self.count is None else found == self.count:
            return None
        wanted = "at least 1" if self.count is None else self.count
        return f"{found} matches, not {wanted}, for /{self.pattern}/ in the {self.text}:\n{text}"


NO_LOCAL_MEMORY = Check("resources", r"\b0 bytes stack frame, 0 bytes spill stores")


def checks_by_kernel(source: str) -> dict[str, list[Check]]:
    kernels: dict[str, list[Check]] = {}
    pending: list[Check] = []
    for comment, name in re.findall(
        r"^(// CHECK.*)|__global__ void\s+(?:__\w+\(.*?\)\s+)?(\w+)", source, re.M
    ):
        if name:
            if not pending:
                raise ValueError(f"kernel {name} has no CHECK")
            kernels[name], pending = [*pending, NO_LOCAL_MEMORY], []
        elif parts := CHECK.fullmatch(comment):
            text, first, end, count, pattern = parts.groups()
            sms = range(int(first or 0), int(end or 1000))
            pending.append(Check(text, pattern, int(count) if count else None, sms))
        else:
            raise ValueError(f"malformed: {comment}")
    if pending or not kernels:
        raise ValueError("no kernel follows the last CHECK")
    return kernels


def failures(source: str) -> Iterator[str]:
    expected = checks_by_kernel(source)
    suffix = "".join(re.findall(r"^// SUFFIX (\w)$", source, re.M))
    for sm in targets():
        kernels = compile_kernels(source, sm, suffix if sm >= 90 else "")
        for name, checks in expected.items():
            for check in checks:
                if sm in check.sms and (failure := check.failure(kernels[name])):
                    yield f"{name}, sm_{sm}: {failure}"


if __name__ == "__main__":
    sys.exit("\n\n".join(failures(Path(sys.argv[1]).read_text())) or None)
