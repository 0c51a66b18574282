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
from dataclasses import dataclass
from pathlib import Path

from toolkit import INCLUDE, NVCC, output_of

TESTS = Path(__file__).resolve().parents[1]
ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
# A wait that ends in `unless_zero` only steers the compiler, and a real one always follows it.
CALLS = (
    r"(?:warpwise::|cluster::)?sync(?:<T>|<Layout>)?|cluster::wait<Layout>|isa::fence_mbarrier_init"
    r"|round\.finish|commit_async|wait_async<[^>]*>|fence_async_proxy"
    r"|barriers\[claimed\]\.wait|wait_until|isa::(?:sync_lanes|sync_block|sync_named|arrive_\w+(?:<true>)?"
    r"|fence<[^>]*>|fence_async_proxy<.*>|commit_\w+|wait_for_\w+(?<!unless_zero)(?:<[^>]*>)?|tie_copies_to|invalidate_mbarrier)"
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
    (r"fence\.(?:release|acquire)\.sync_restrict[^;]*;", ""),
    (r"\.acquire\.cluster", ".acquire.cta"),
]

# Those that are likeliest to fail come first, by the longest word that the mutated file's path contains.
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
    "tile/tile_pipeline": "cluster_pipeline pipeline",
    "tile/matrices": "matrices",
    "tile/stream": "stream",
    "exchange/exchange": "exchange/ remote",
    "exchange/multimem": "multimem",
    "rowwise/formulas": "rowwise/",
    "rowwise/reductions": "long_team kept_tiles folds",
}
# On newer targets these have one instruction in place of all their syncs.
TARGETS = {"tile/matrices": "compute_75"}

# The statuses of a failed expectation, and of the checker's findings. Any other shows nothing about a
# mutant: the run timed out, was killed, or could not be checked.
FAILURES = (1, 66)
TIME_LIMIT_SECONDS = 300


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
                    line = before.rpartition("\n")[2]
                    # Outside the instructions, text in quotes is a message.
                    if "//" in line or (folder != "isa" and line.count('"') % 2 == 1):
                        continue
                    changed = found.expand(replacement)
                    name = path.relative_to(INCLUDE)
                    description = (
                        f"{name}:{before.count(chr(10)) + 1}: {' '.join(found[0].split())} -> {changed}"
                    )
                    yield description, name, before + changed + text[found.end() :]


@dataclass(frozen=True)
class Verdict:
    caught_by: str | None = None
    # The tests that neither passed nor failed, such as those that ran out of time.
    undecided: tuple[str, ...] = ()

    def __str__(self):
        return self.caught_by or (f"UNDECIDED in {', '.join(self.undecided)}" if self.undecided else "PASSES")


def verdict_of(statuses):
    """Takes pairs of a test and its exit status, and stops at the first test that really failed."""
    undecided = []
    for test, status in statuses:
        if status in FAILURES:
            return Verdict(test)
        if status != 0:
            undecided.append(f"{test} (status {status})")
    return Verdict(None, tuple(undecided))


def status_of(*command):
    limit = ["timeout", "--kill-after=10", str(2 * TIME_LIMIT_SECONDS)]
    return subprocess.run([*limit, *command], capture_output=True).returncode


def longest_word_in(path, words):
    return max((len(word) for word in words.split() if word in str(path)), default=0)


def run_tests(checker, support, include, name):
    """Builds and runs each test in turn on the headers in `include`, and yields it with its exit status."""
    program = include.parent / "test"
    build = [NVCC, "-std=c++17", "-cudart=shared", "--extended-lambda", f"-I{include}", f"-I{TESTS}"]
    check = [checker, "--strict", "--devices=3", "--host-wait=1", "--schedules=2", "--ignore=trap"]
    # A mutant may loop for good after its first finding, and the checker's own limit keeps that finding.
    check.append(f"--timeout={TIME_LIMIT_SECONDS}")
    for suite in sorted(SUITES, key=lambda each: -longest_word_in(name, SUITES[each])):
        target = TARGETS.get(suite, "compute_90a")
        sources = [TESTS / f"{suite}_test.cu", support]
        output_of(*build, f"-gencode=arch={target},code={target}", *sources, "-lgtest", "-o", program)
        yield suite, status_of(*check, program, "--gtest_filter=-*_soak.*")
    # Two schedules seldom give the stale value that shows a missing fence.sc, but the generated code does.
    codegen = [sys.executable, TESTS / "support/check_codegen.py", TESTS / "codegen/sync.cu"]
    result = subprocess.run(
        codegen, capture_output=True, text=True, env={**os.environ, "WARPWISE_INCLUDE": str(include)}
    )
    # A mutant that does not compile ends that script with the same status as a failed check.
    if "Traceback" in result.stderr:
        raise RuntimeError(result.stderr)
    yield "codegen/sync", result.returncode


def verdict(checker, support, name, text):
    with tempfile.TemporaryDirectory() as folder:
        include = shutil.copytree(INCLUDE, Path(folder, "include"))
        (include / name).write_text(text)
        return verdict_of(run_tests(checker, support, include, name))


def main(checker, pattern=""):
    chosen = [each for each in mutants() if re.search(pattern, each[0])]
    unchanged = ("no mutation", "warpwise/core.cuh", (INCLUDE / "warpwise/core.cuh").read_text())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        support = Path(folder, "support.a")
        sources = [TESTS / "support/main.cpp", TESTS / "kernels/references.cu"]
        output_of(NVCC, "-std=c++17", "-O2", f"-I{INCLUDE}", f"-I{TESTS}", "-lib", *sources, "-o", support)

        def judge(mutant):
            result = verdict(checker, support, *mutant[1:])
            print(f"{result!s:24} {mutant[0]}", flush=True)
            return result

        control, *results = pool.map(judge, [unchanged, *chosen])
    caught = sum(each.caught_by is not None for each in results)
    print(f"{caught} of {len(chosen)} mutants were caught")
    return 0 if control == Verdict() and 0 < caught == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
