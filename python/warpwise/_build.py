"""Builds CUDA source on warpwise's headers into a shared library, once for all of a user's processes."""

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


def cache_folder() -> Path:
    if chosen := os.environ.get("WARPWISE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warpwise")


def find_nvcc() -> str:
    home = os.environ.get("CUDA_HOME")
    for candidate in (*([f"{home}/bin/nvcc"] if home else []), "nvcc", "/usr/local/cuda/bin/nvcc"):
        if found := shutil.which(candidate):
            return found
    raise RuntimeError(
        "warpwise builds its kernels on first use, which needs nvcc on the PATH or in CUDA_HOME"
    )


@functools.cache
def _digest_of_headers() -> bytes:
    digest = hashlib.sha256()
    for header in sorted({*Path(get_include()).rglob("*.cuh"), *_PREFIX.rglob("*.cuh")}):
        digest.update(hashlib.sha256(header.read_bytes()).digest())
    return digest.digest()


def _compile(source: str, flags: list[str], library: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="building-", dir=library.parent) as folder:
        Path(folder, "kernel.cu").write_text(source)
        # By links, since nvcc splits an option's value at commas and passes it through a shell.
        Path(folder, "include").symlink_to(get_include())
        Path(folder, "package").symlink_to(_PREFIX)
        command = [find_nvcc(), *flags, "-Iinclude", "-Ipackage", "kernel.cu", "-o", "kernel.so"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise RuntimeError(f"warpwise could not build a kernel:\n{result.stdout}{result.stderr}")
        Path(folder, "kernel.so").replace(library)


def shared_library(source: str, architecture: int) -> Path:
    """A cache that has the library is only read, and then no compiler is needed."""
    flags = [*FLAGS, f"-arch=sm_{architecture}"]
    digest = hashlib.sha256(_digest_of_headers() + repr((source, flags)).encode())
    library = cache_folder() / f"{digest.hexdigest()[:32]}.so"
    if library.exists():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        lock = library.with_suffix(".lock").open("a")
    except OSError as error:
        raise RuntimeError(f"warpwise cannot write its cache; set WARPWISE_CACHE_DIR. {error}") from error
    # The system drops the lock of a process that dies, and the library appears whole or not at all.
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            _compile(source, flags, library)
    return library
