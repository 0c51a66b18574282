"""Removes or weakens each barrier, fence, wait, order and scope in the primitives; a test must fail.

usage: mutation_test.py CHECKER [PATTERN]      PATTERN picks mutants by their description
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolkit import INCLUDE, NVCC, output_of

TESTS = Path(__file__).resolve().parents[1]
ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
CALLS = (
    r"(?:warpwise::|cluster::)?sync(?:<T>|<Layout>)?|cluster::wait<Layout>|isa::fence_mbarrier_init"
    r"|round\.finish|commit_async|wait_async<[^>]*>|fence_async_proxy"
    r"|barriers\[claimed\]\.wait|wait_until|isa::(?:sync_lanes|sync_block|sync_named|arrive_\w+(?:<true>)?"
    r"|fence<[^>]*>|fence_async_proxy<.*>|commit_\w+|wait_for_\w+(?:<[^>]*>)?|tie_copies_to|invalidate_mbarrier)"
    r"|isa::fence_map_\w+|release_tensor_maps|fence|cluster::wait<T>|bar\.wait|position_\.claim"
)
IN_PRIMITIVES = [
    (rf"(?:(?<=  )|(?<=[){{] ))(?:{CALLS}){ARGUMENTS};", ";"),
    (r"(?<!fence\()\b(?:acquire|release|acq_rel)<", "relaxed<"),
    (r"(?<=fence\()(acquire|release)<scope::system>", r"\1<scope::device>"),
    (r"\bacq_rel<", "release<"),
    (r"(?:(?<=acquire<)|(?<=release<)|(?<=acq_rel<))(?:scope::device|Scope)>", "scope::block>"),
    (r"wait_async<ahead - 1>", "wait_async<ahead>"),
    (r"wait_async<ahead>", "wait_async<ahead + 1>"),
    (r"wait_for_bulk<Pending, false>", "wait_for_bulk<Pending, true>"),
    (r"spans_cluster = [^;]*", "spans_cluster = false"),
]
IN_INSTRUCTIONS = [
    (r'(?<=, )"\.(?:acquire|release|acq_rel)"(?=\))', '".relaxed"'),
    (r'(?<=, )"\.(?:cluster|gpu|sys)"(?=\))', '".cta"'),
    (r'(?<=volatile\(text )"\.(?:cluster|gpu|sys);"', '".cta;"'),
    (r"(?<=cluster\.arrive)\.release", ".relaxed"),
    # The form in ARRIVE is compiled only before CUDA 12.8.
    (r'(?<!mbarrier_init)(?<!ARRIVE\(")\.release\.cluster', ".release.cta"),
    (r"fence\.release\.sync_restrict[^;]*;", ""),
    (r"\.acquire\.cluster", ".acquire.cta"),
]

# Those that are likeliest to fail come first, by what the mutated file's path contains.
SUITES = {
    "group/groups": "group/",
    "sync/ordering": "flags grid ordered atomic group/block",
    "sync/barrier": "sync/barrier mbarrier cluster",
    "async/copies": "copy_async bulk",
    "async/pipeline": "ring pipeline",
    "collective/group_verbs": "collective/",
    "host/launch": "dependency",
    "select/top_k": "top_k",
    "select/cutoff": "boundary",
    "select/sort": "sort network",
    "tile/copy_tile": "copy_tile change_map by_threads tensor",
    "tile/tile_pipeline": "cluster_pipeline",
    "tile/matrices": "matrices",
    "exchange/exchange": "exchange/ remote",
    "exchange/multimem": "multimem",
    "rowwise/formulas": "rowwise/",
}
# On newer targets these have one instruction in place of all their syncs.
TARGETS = {"tile/matrices": "compute_75"}


def mutants():
    for folder in (
        "group",
        "memory",
        "collective",
        "sync",
        "async",
        "select",
        "tile",
        "exchange",
        "rowwise",
        "isa",
    ):
        for path in sorted((INCLUDE / "warpwise" / folder).rglob("*.cuh")):
            text = path.read_text()
            for pattern, replacement in IN_INSTRUCTIONS if folder == "isa" else IN_PRIMITIVES:
                for found in re.finditer(pattern, text):
                    before = text[: found.start()]
                    if "//" in before.rpartition("\n")[2]:
                        continue
                    changed = found.expand(replacement)
                    name = path.relative_to(INCLUDE)
                    description = (
                        f"{name}:{before.count(chr(10)) + 1}: {' '.join(found[0].split())} -> {changed}"
                    )
                    yield description, name, before + changed + text[found.end() :]


def verdict(checker, main_object, name, text):
    """The test that fails, or None."""
    with tempfile.TemporaryDirectory() as folder:
        include = shutil.copytree(INCLUDE, Path(folder, "include"))
        (include / name).write_text(text)
        program = Path(folder, "test")
        build = [
            NVCC,
            "-std=c++17",
            "-cudart=shared",
            "--extended-lambda",
            f"-I{include}",
            f"-I{TESTS}",
            "-o",
            program,
        ]
        for suite in sorted(
            SUITES, key=lambda each: not any(word in str(name) for word in SUITES[each].split())
        ):
            target = TARGETS.get(suite, "compute_90a")
            output_of(
                *build,
                f"-gencode=arch={target},code={target}",
                TESTS / f"{suite}_test.cu",
                main_object,
                "-lgtest",
            )
            command = [
                checker,
                "--devices=3",
                "--host-wait=1",
                "--schedules=2",
                program,
                "--gtest_filter=-*_soak.*",
            ]
            if subprocess.run(["timeout", "60", *command], capture_output=True).returncode != 0:
                return suite
        # Simulated runs are sequentially consistent, so only the generated code shows a missing fence.sc.
        check = [sys.executable, TESTS / "support/check_codegen.py", TESTS / "codegen/sync.cu"]
        failed = subprocess.run(
            check, capture_output=True, env={**os.environ, "WARPWISE_INCLUDE": str(include)}
        ).returncode
        return "codegen/sync" if failed else None


def main(checker, pattern=""):
    chosen = [each for each in mutants() if re.search(pattern, each[0])]
    unchanged = ("no mutation", "warpwise/core.cuh", (INCLUDE / "warpwise/core.cuh").read_text())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        main_object = Path(folder, "main.o")
        output_of(NVCC, "-std=c++17", "-c", TESTS / "support/main.cpp", "-o", main_object)

        def judge(mutant):
            caught_by = verdict(checker, main_object, *mutant[1:])
            print(f"{caught_by or 'PASSES':24} {mutant[0]}", flush=True)
            return caught_by

        control, *results = pool.map(judge, [unchanged, *chosen])
    print(f"{len(chosen) - results.count(None)} of {len(chosen)} mutants were caught")
    return 0 if control is None and results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
