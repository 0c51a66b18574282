"""Fuzzes the two parsers under ASan and UBSan, from what nvcc makes of a real program.

usage: fuzz_test.py [RUNS [SEED]]
"""

import sys
import tempfile
from pathlib import Path

from toolkit import NVCC, output_of

HERE = Path(__file__).resolve().parent
CHECKER = HERE.parents[2] / "checker"
PROGRAM = HERE.parent / "command" / "tickets.cu"
FLAGS = [
    "-std=c++20",
    "-O1",
    "-gline-tables-only",
    "-fsanitize=fuzzer,address,undefined",
    "-fno-sanitize-recover=all",
]
SEEDS = {
    "fat_binary": [
        ["-fatbin", "-no-compress"],
        ["-fatbin", "-compress-mode=speed"],
        ["-fatbin", "-compress-mode=size"],
    ],
    "ptx": [["-ptx", "-lineinfo"], ["-ptx", "-G"]],
}


def main(runs="30000", seed="1"):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        output_of("clang++-22", *FLAGS, f"-I{CHECKER}", "-c", *CHECKER.glob("ptx/*.cpp"), folder=folder)
        for parser, builds in SEEDS.items():
            corpus = folder / f"{parser}_corpus"
            corpus.mkdir()
            for number, flags in enumerate(builds):
                output_of(NVCC, "-arch=compute_90", *flags, PROGRAM, "-o", corpus / str(number))
            sources = [HERE / f"{parser}_fuzzer.cpp", *folder.glob("*.o")]
            output_of(
                "clang++-22",
                *FLAGS,
                f"-I{CHECKER}",
                *sources,
                "-lzstd",
                "-llz4",
                "-lfmt",
                "-o",
                folder / parser,
            )
            log = output_of(
                folder / parser, f"-runs={runs}", f"-seed={seed}", "-max_len=8192", "-timeout=20", corpus
            )
            print(parser, *log.splitlines()[-2:], sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
