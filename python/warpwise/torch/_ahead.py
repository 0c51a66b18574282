"""`python -m warpwise build`: builds the operators before their first use, into the cache and a wheel."""

import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from .. import _IS_INSTALLED, __version__
from .._build import PREBUILT_PACKAGE, Library, build_in_cache, cache_folder, find_nvcc
from ._binding import BINDING
from ._formula.kernel import formulas
from ._variants import BYTE_SCALE_TYPE, FLOAT_TYPES, FP4_TYPE, FP8_TYPES, ready_libraries

SHORT_NAMES = {"bf16": "bfloat16", "f16": "float16", "fp16": "float16", "f32": "float32", "fp32": "float32"}


def _type_named(text: str) -> str:
    name = text.lower().removeprefix("torch.")
    name = str(getattr(torch, SHORT_NAMES.get(name, name), "")).removeprefix("torch.")
    known = [*FLOAT_TYPES, *FP8_TYPES, FP4_TYPE, BYTE_SCALE_TYPE]
    if name not in known:
        raise ValueError(f"there is no type {text!r}; there are: {', '.join(known)}")
    return name


def _load_formulas(module: str) -> None:
    before = len(formulas)
    if module.endswith(".py"):
        # As for a script, its neighbours can be imported.
        sys.path.insert(0, str(Path(module).absolute().parent))
        runpy.run_path(str(Path(module).absolute()))
    else:
        importlib.import_module(module)
    if len(formulas) == before == 0:
        raise ValueError(f"{module} defines no row_kernel")


def _write_wheel(files: Collection[Path], folder: str) -> None:
    tag = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
    with tempfile.TemporaryDirectory() as root:
        package, about = (
            Path(root, PREBUILT_PACKAGE),
            Path(root, f"{PREBUILT_PACKAGE}-{__version__}.dist-info"),
        )
        package.mkdir()
        about.mkdir()
        for each in files:
            shutil.copy(each, package)
        (package / "__init__.py").write_text('"""Kernels for warpwise.torch, which finds them here."""\n')
        needs = f"Requires-Dist: warpwise=={__version__}\n" if _IS_INSTALLED else ""
        (about / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {PREBUILT_PACKAGE}\nVersion: {__version__}\n{needs}"
        )
        (about / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: warpwise\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
        if (
            subprocess.run([sys.executable, "-m", "wheel", "pack", root, "--dest-dir", folder]).returncode
            != 0
        ):
            raise RuntimeError("the wheel could not be written")


def build_ahead(
    architectures: Sequence[int],
    types: Sequence[str],
    operators: Sequence[str] | None,
    modules: Sequence[str],
    wheel_folder: str | None,
    jobs: int | None,
) -> None:
    names = [_type_named(each) for each in types]
    if not set(names) & set(FLOAT_TYPES):
        raise ValueError(f"--types needs a type of input too: {', '.join(FLOAT_TYPES)}")
    if (nvcc := find_nvcc()) is None:
        raise RuntimeError("it needs nvcc on the PATH or in CUDA_HOME")
    if wheel_folder is not None:
        if importlib.util.find_spec("wheel") is None:
            raise RuntimeError("--wheel needs the package wheel: pip install wheel")
        Path(wheel_folder).mkdir(parents=True, exist_ok=True)
    for each in modules:
        _load_formulas(each)
    libraries: list[Library] = [BINDING]
    for architecture in architectures:
        libraries += ready_libraries(names, operators, architecture)
        for formula in formulas.values():
            libraries += (
                formula.usual_library(FLOAT_TYPES[each], architecture)
                for each in names
                if each in FLOAT_TYPES
            )
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) if jobs is None else jobs)
    try:
        files = list(pool.map(lambda each: build_in_cache(nvcc, each), dict.fromkeys(libraries)))
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"{len(files)} libraries are in {cache_folder()}")
    if wheel_folder is not None:
        _write_wheel(files, wheel_folder)
