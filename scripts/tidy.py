"""Runs clang-tidy on many files, in a fraction of the time that it takes to run it on each.

usage: tidy.py COMPILER_FLAG... <LIST_OF_SOURCES

Most of clang-tidy's time goes into headers that neighbouring files share. So such files are pasted into
one unit. They are pasted and not included, because some checks look only at the main file.
If a unit is not clean, its files are checked one by one, and that gives the verdict and the true lines.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIGURATION = Path(__file__).resolve().parents[1] / ".clang-tidy"
MOST_FILES_IN_A_UNIT = 16
# A folder with fewer files shares its units with the folders beside it.
FEW_FILES = 5

# The project's format indents all but the definitions in a namespace.
DEFINITION = re.compile(
    r"^(?!namespace|template|static_assert|using [\w: ]+;|[A-Z_]+\()(?=[\w\[]|#define)"
    r"(?:(?:__\w+|alignas)\(.*?\)|\[\[.*?\]\]|[^\n(={;\[])*?([\w:]+)(?<!__)(?: ?[(={;\[](?!\*)| : | final )",
    re.M,
)


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = path.read_text()
        self.code = re.sub(r"//.*", "", self.text)
        self.names = set(DEFINITION.findall(self.code))
        unnamed = "".join(re.findall(r"^namespace {$.*?^}  // namespace$", self.text, re.M | re.S))
        members = re.findall(r"(?:\.|->|::)(\w+)", self.code)
        self.renameable = (self.names & set(DEFINITION.findall(unnamed))) - set(members)
        # The standard's literals cannot change what another file's code means.
        self.using_directives = frozenset(
            re.findall(r"^using namespace (?!std::\w+_literals).*", self.code, re.M)
        )
        self.namespaces = set(re.findall(r"^namespace ([\w:]+) {", self.code, re.M))

    def must_be_alone(self) -> bool:
        configures_headers = re.search(r"^#(define|undef)(?s:.*)^#include", self.code, re.M)
        # Another file's use of the name would hide that this file's declaration is unused.
        imported = re.findall(r"^ *(?:using [\w:]+::|namespace )(\w+)(?:;| =)", self.code, re.M)
        uses = Counter(re.findall(r"(?<![\w:.])(?<!namespace )\w+", self.code))
        return bool(configures_headers) or any(uses[name] == 0 for name in imported)

    def clashes_with(self, other: "Source") -> bool:
        are_apart = self.namespaces and other.namespaces and not self.namespaces & other.namespaces
        return not are_apart and bool((self.names - self.renameable) & (other.names - other.renameable))

    def for_pasting(self, unit: list["Source"]) -> str:
        """Gives a suffix to each private name that another file of the unit also defines."""

        def pasted(piece: re.Match[str]) -> str:
            if piece["header"] and (sibling := self.path.parent / piece["header"]).exists():
                return f'#include "{sibling.resolve()}"'
            return f"{piece[0]}_{unit.index(self)}" if piece[0] in renamed else piece[0]

        renamed = {name for name in self.renameable if sum(name in each.names for each in unit) > 1}
        return re.sub(r'^#include (?:"(?P<header>.+)"|.*)|\w+', pasted, self.text, flags=re.M)


def units_of(sources: list[Source]) -> list[list[Source]]:
    files_in = Counter(each.path.parent for each in sources)
    families: dict[object, list[list[Source]]] = {}
    for source in sources:
        folder = source.path.parent
        neighbours = folder if files_in[folder] >= FEW_FILES else folder.parent
        family = source if source.must_be_alone() else (neighbours, source.using_directives)
        units = families.setdefault(family, [])
        for unit in units:
            if len(unit) < MOST_FILES_IN_A_UNIT and not any(map(source.clashes_with, unit)):
                unit.append(source)
                break
        else:
            units.append([source])
    return [unit for units in families.values() for unit in units]


def complaints(file: str | Path, flags: list[str]) -> str:
    command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIGURATION}", str(file), "--", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"{file}: status {result.returncode}\n{result.stdout}" if result.returncode else ""


def is_clean(unit: list[Source], flags: list[str]) -> bool:
    together = ""
    if len(unit) > 1:
        with tempfile.NamedTemporaryFile("w", suffix=unit[0].path.suffix) as pasted:
            print(*(each.for_pasting(unit) for each in unit), sep="\n", file=pasted, flush=True)
            together = complaints(pasted.name, flags)
        if not together:
            return True
    alone = "".join(complaints(each.path, flags) for each in unit)
    print(alone, end="", flush=True)
    if together and not alone:
        reason = next((line for line in together.splitlines() if "error: " in line), together)
        print(f"lint: the files beside {unit[0].path} are clean, but slow to check, since together: {reason}")
    return not alone


def main(flags: list[str]) -> int:
    # The checker's unity build joins files in the other order, so between them a missing #include shows.
    units = units_of([Source(Path(each)) for each in sorted(sys.stdin.read().splitlines(), reverse=True)])
    units.sort(key=len, reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda unit: is_clean(unit, flags), units))
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
