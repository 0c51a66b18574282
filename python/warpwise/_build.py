"""Builds source on warpwise's headers into a shared library, once for all of a user's processes."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from . import _PREFIX, get_include

FLAGS = ("-std=c++17", "-O2", "-shared", "-Xcompiler=-fPIC,-fvisibility=hidden")
# nvcc reads these, so they change what it builds.
NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
# The package of the wheel that `python -m warpwise build --wheel` makes.
PREBUILT_PACKAGE = "warpwise_kernels"
SOURCE_SUFFIXES = (".cuh", ".hpp", ".cpp")
FOLDER_IN_LINE_DIRECTIVE = re.compile(r'^(#line \d+ ").*/', re.MULTILINE)


@dataclass(frozen=True)
class Library:
    """What to build. It has kernels for one architecture, such as 90, or with None no kernels."""

    title: str
    source: str
    architecture: int | None
    flags: tuple[str, ...] = ()
    # Links to make beside the source. Where they lead changes nothing that matters to the result.
    links: tuple[tuple[str, str], ...] = ()

    @property
    def target(self) -> str:
        """The suffix lets the compiler use the instructions that only this architecture has."""
        return f"{self.architecture}{'a' if (self.architecture or 0) >= 90 else ''}"

    @property
    def all_flags(self) -> list[str]:
        if self.architecture is None:
            return [*FLAGS, "--cudart=none", *self.flags]
        # warpwise-check runs the PTX.
        code = f"-gencode=arch=compute_{self.target},code=[sm_{self.target},compute_{self.target}]"
        return [*FLAGS, "-lineinfo", "-Xfatbin=-compress-all", code, *self.flags]

    @property
    def key(self) -> str:
        """The same on every machine, so it leaves out the folder in which a formula was written."""
        return _short_digest(
            _digest_of_headers(), FOLDER_IN_LINE_DIRECTIVE.sub(r"\1", self.source), self.all_flags
        )

    def __str__(self) -> str:
        return self.title if self.architecture is None else f"{self.title} for sm_{self.target}"


def cache_folder() -> Path:
    if chosen := os.environ.get("WARPWISE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warpwise")


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME")
    for candidate in (*([f"{home}/bin/nvcc"] if home else []), "nvcc", "/usr/local/cuda/bin/nvcc"):
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    return None


@functools.cache
def _version_of(nvcc: str) -> bytes:
    return subprocess.run([nvcc, "--version"], capture_output=True).stdout


@functools.cache
def _digest_of_headers() -> bytes:
    digest = hashlib.sha256()
    for folder in (Path(get_include()), _PREFIX / "torch"):
        for file in sorted(each for each in folder.rglob("*") if each.suffix in SOURCE_SUFFIXES):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.digest()


def _short_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _is_whole(file: Path) -> bool:
    """A library ends with its own checksum, since loading a damaged one can crash the process."""
    try:
        contents = file.read_bytes()
    except OSError:
        return False
    size = hashlib.sha256().digest_size
    return contents[-size:] == hashlib.sha256(contents[:-size]).digest()


def _compile(nvcc: str, library: Library, file: Path) -> None:
    source = "kernel.cpp" if library.architecture is None else "kernel.cu"
    with tempfile.TemporaryDirectory(prefix="building-", dir=file.parent) as folder:
        Path(folder, source).write_text(library.source, encoding="utf-8")
        # By links, since nvcc splits an option's value at commas and passes it through a shell.
        for name, place in (("include", get_include()), ("package", str(_PREFIX)), *library.links):
            Path(folder, name).symlink_to(place)
        command = [nvcc, source, *library.all_flags, "-Iinclude", "-Ipackage", "-o", "kernel.so"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise RuntimeError(f"warpwise could not build {library}:\n{result.stdout}{result.stderr}")
        built = Path(folder, "kernel.so")
        contents = built.read_bytes()
        built.write_bytes(contents + hashlib.sha256(contents).digest())
        built.replace(file)


def _newest_in(folders: list[Path], library: Library) -> Path | None:
    """Any toolkit may have built it."""
    found = [each for folder in folders for each in folder.glob(f"{library.key}-*.so") if _is_whole(each)]
    return max(found, key=lambda each: each.stat().st_mtime, default=None)


def _prebuilt_folders() -> list[Path]:
    package = importlib.util.find_spec(PREBUILT_PACKAGE)
    return [Path(each) for each in package.submodule_search_locations or []] if package else []


def _without_nvcc(library: Library) -> Path:
    """Machine code with no suffix also runs on the later GPUs of its generation."""
    own = library.architecture
    earlier = range(own - 1, own // 10 * 10 - 1, -1) if own is not None and own < 90 else ()
    for architecture in (own, *earlier):
        if found := _newest_in(
            [*_prebuilt_folders(), cache_folder()], replace(library, architecture=architecture)
        ):
            return found
    raise RuntimeError(
        f"warpwise has no build of {library}. Building it needs nvcc on the PATH or in CUDA_HOME. "
        "On a machine that has nvcc, `python -m warpwise build` builds the operators ahead of time"
    )


def build_in_cache(nvcc: str, library: Library, *, afresh: bool = False, advice: str = "") -> Path:
    """The library that this nvcc builds. A cache that has it is only read."""
    toolkit = _short_digest(_version_of(nvcc), library.source, *map(os.environ.get, NVCC_VARIABLES))
    file = cache_folder() / f"{library.key}-{toolkit}.so"
    if not afresh and _is_whole(file):
        return file
    sys.stderr.write(f"warpwise: building {library}{advice}\n")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        # The system drops the lock of a process that dies, and the library appears whole or not at all.
        with file.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if afresh or not _is_whole(file):
                _compile(nvcc, library, file)
    except OSError as error:
        raise RuntimeError(f"warpwise cannot write its cache; set WARPWISE_CACHE_DIR. {error}") from error
    return file


def shared_library(library: Library, *, afresh: bool = False) -> Path:
    """From the installed wheel of kernels, or else from the cache."""
    if (nvcc := find_nvcc()) is None:
        return _without_nvcc(library)
    if not afresh and (prebuilt := _newest_in(_prebuilt_folders(), library)):
        return prebuilt
    advice = ", which takes a few seconds. `python -m warpwise build` does this ahead of time."
    return build_in_cache(nvcc, library, afresh=afresh, advice=advice)


def load_library(library: Library) -> ctypes.CDLL:
    """A library that does not load is built again, since another machine may have filled the cache."""
    with contextlib.suppress(OSError):
        return ctypes.CDLL(str(shared_library(library)))
    try:
        return ctypes.CDLL(str(shared_library(library, afresh=True)))
    except OSError as error:
        raise RuntimeError(
            f"warpwise cannot load a kernel from its cache; set WARPWISE_CACHE_DIR. {error}"
        ) from error
