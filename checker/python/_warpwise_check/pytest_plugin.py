"""Fails the test that causes a finding or a refusal, and shows it there."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from .runtime import library

TEST_FOLDER_VARIABLE = "WARPWISE_CHECK_TEST_FOLDER"

_problems = pytest.StashKey[str]()


def _watch(item: pytest.Item) -> Generator[None, Any, None]:
    """Around each phase of a test, so that a fixture's kernels count too."""
    os.environ[TEST_FOLDER_VARIABLE] = os.fsdecode(library.warpwise_begin_test())
    yield
    os.environ.pop(TEST_FOLDER_VARIABLE, None)
    item.stash[_problems] = library.warpwise_end_test().decode(errors="replace").rstrip()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _watch(item)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _watch(item)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _watch(item)


# Outermost, so that neither a skip nor an expected failure hides a finding.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    problems = item.stash.get(_problems, "")
    if not problems:
        return
    if report.failed:
        report.sections.append(("the test also failed", report.longreprtext))
    report.outcome, report.longrepr = "failed", problems
    vars(report).pop("wasxfail", None)
