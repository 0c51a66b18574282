"""Writes one source file that holds several kernel tests, so that nvcc parses their headers only once.

usage: join_tests.py OUTPUT SOURCE...

All the headers come first. Each test then gets a namespace of its own, which keeps its names from the others.
The last test stays in the global namespace, so it alone may specialise a template of the library.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def includes_of(source: Path) -> Iterator[str]:
    directives = re.findall(r"^#.*", source.read_text(), re.M)
    includes = [each for each in directives if each.startswith("#include")]
    if directives[: len(includes)] != includes:
        sys.exit(f"{source} has a directive before an #include, so list it without JOIN in CMakeLists.txt")
    for each in includes:
        name = re.split(r'["<>]', each)[1]
        sibling = source.parent / name
        yield f'#include "{sibling}"' if '"' in each and sibling.exists() else each


def joined(sources: list[Path]) -> Iterator[str]:
    for source in sources:
        yield from includes_of(source)
    for source in sources[:-1]:
        yield f'namespace {source.parent.name}_{source.stem} {{\n#include "{source}"\n}}'
    yield f'#include "{sources[-1]}"\n'


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n".join(joined([Path(each) for each in sys.argv[2:]])))
