"""Tests for python_test.py to run. Each one's name has the kind of finding that it causes."""

import subprocess
import sys
from pathlib import Path

import cupy
import pytest

HERE = Path(__file__).parent
ROTATE = cupy.RawKernel(f'#include "{HERE / "rotate.cuh"}"', "rotate_values")
WAIT = cupy.RawKernel(
    'extern "C" __global__ void await(volatile int* flag) { while (*flag == 0) {} }', "await"
)


def rotate(is_careful):
    values = cupy.arange(64, dtype=cupy.int32)
    ROTATE((1,), (64,), (values, cupy.int32(is_careful)))
    return values


@pytest.fixture
def racy_fixture():
    rotate(False)


def test_clean_at_the_start():
    assert rotate(True)[0] == 1


def test_finds_data_race__without_waiting():
    rotate(False)


def test_finds_data_race__again():
    rotate(False).get()


@pytest.mark.xfail
def test_finds_data_race__though_expected_to_fail():
    assert rotate(False)[0] == -1


def test_finds_data_race__in_a_fixture(racy_fixture):
    pass


def test_finds_data_race__in_a_child():
    subprocess.run([sys.executable, HERE / "with_cupy.py", "nvrtc", "racy"])


def test_finds_out_of_bounds():
    ROTATE((1,), (64,), (cupy.uint64(8), cupy.int32(1)))
    cupy.cuda.Device().synchronize()


def test_finds_out_of_bounds__past_an_array_of_the_pool():
    short, _ = cupy.zeros(63, cupy.int32), cupy.zeros(64, cupy.int32)
    ROTATE((1,), (64,), (short, cupy.int32(1)))


def test_clean_after_a_fault():
    assert rotate(True)[0] == 1


def test_finds_deadlock():
    WAIT((1,), (1,), (cupy.zeros(1, cupy.int32),))


def test_refused():
    cupy.cuda.runtime.freeArray(0)


def test_clean_at_the_end():
    assert rotate(True)[0] == 1
