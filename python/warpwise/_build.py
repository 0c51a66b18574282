"""Builds CUDA source on warpwise's headers into a shared library, once for all of a user's processes."""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import _PREFIX, get_include

FLAGS = ("-std=c++17", "-O2", "-lineinfo", "-shared", "-Xcompiler=-fPIC,-fvisibility=hidden")
# nvcc reads these, so they change what it builds.
NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")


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
    for header in sorted({*Path(get_include()).rglob("*.cuh"), *_PREFIX.rglob("*.cuh")}):
        digest.update(hashlib.sha256(header.read_bytes()).digest())
    return digest.digest()


def _short_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _is_whole(library: Path) -> bool:
    """A library ends with its own checksum, since loading a damaged one can crash the process."""
    try:
        contents = library.read_bytes()
    except OSError:
        return False
    size = hashlib.sha256().digest_size
    return contents[-size:] == hashlib.sha256(contents[:-size]).digest()


def _compile(nvcc: str, source: str, flags: list[str], library: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="building-", dir=library.parent) as folder:
        Path(folder, "kernel.cu").write_text(source)
        # By links, since nvcc splits an option's value at commas and passes it through a shell.
        Path(folder, "include").symlink_to(get_include())
        Path(folder, "package").symlink_to(_PREFIX)
        command = [nvcc, *flags, "-Iinclude", "-Ipackage", "kernel.cu", "-o", "kernel.so"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise RuntimeError(f"warpwise could not build a kernel:\n{result.stdout}{result.stderr}")
        built = Path(folder, "kernel.so")
        contents = built.read_bytes()
        built.write_bytes(contents + hashlib.sha256(contents).digest())
        built.replace(library)


def _newest_by_any_toolkit(key: str) -> Path:
    if found := [each for each in cache_folder().glob(f"{key}-*.so") if _is_whole(each)]:
        return max(found, key=lambda each: each.stat().st_mtime)
    raise RuntimeError(
        "warpwise builds its kernels on first use, which needs nvcc on the PATH or in CUDA_HOME"
    )


def shared_library(source: str, architecture: int, *, afresh: bool = False) -> Path:
    """The library that the present nvcc builds. A cache that has it is only read, and then a machine with no
    nvcc takes what any toolkit built."""
    flags = [*FLAGS, f"-arch=sm_{architecture}"]
    key = _short_digest(_digest_of_headers(), source, flags)
    if (nvcc := find_nvcc()) is None:
        return _newest_by_any_toolkit(key)
    toolkit = _short_digest(_version_of(nvcc), *map(os.environ.get, NVCC_VARIABLES))
    library = cache_folder() / f"{key}-{toolkit}.so"
    if not afresh and _is_whole(library):
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        # The system drops the lock of a process that dies, and the library appears whole or not at all.
        with library.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if afresh or not _is_whole(library):
                _compile(nvcc, source, flags, library)
    except OSError as error:
        raise RuntimeError(f"warpwise cannot write its cache; set WARPWISE_CACHE_DIR. {error}") from error
    return library


def load_library(source: str, architecture: int) -> ctypes.CDLL:
    """A library that does not load is built again, since another machine may have filled the cache."""
    with contextlib.suppress(OSError):
        return ctypes.CDLL(str(shared_library(source, architecture)))
    try:
        return ctypes.CDLL(str(shared_library(source, architecture, afresh=True)))
    except OSError as error:
        raise RuntimeError(
            f"warpwise cannot load a kernel from its cache; set WARPWISE_CACHE_DIR. {error}"
        ) from error
