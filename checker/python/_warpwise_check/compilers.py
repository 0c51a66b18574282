"""Gets the PTX and the source lines of kernels that Python packages compile."""

import functools
import glob
import os
import re
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from .runtime import library, relying_on

INLINE_ASM = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
LOCATION = re.compile(r"^\s*\.loc\s.*$", re.MULTILINE)


def tidy_triton_ptx(ptx: str) -> str:
    # Each further line of an asm is given the next line of the Python file, which would misplace every load.
    ptx = INLINE_ASM.sub(lambda asm: LOCATION.sub("", asm[0]), ptx)
    # Findings know Triton's kernels by this name, which one with no shared memory lacks.
    return ptx if "global_smem" in ptx else ptx + "\n.extern .shared .b8 global_smem[];\n"


def with_present_file(ptx: str, source: Any) -> str:
    """A kernel from the cache may have been compiled from the same text in another file."""
    function = getattr(getattr(source, "fn", None), "fn", None)
    first = re.search(r"^\s*\.loc\s+(\d+)", ptx, re.MULTILINE)
    if function is None or first is None:
        return ptx
    name = "".join(f"\\{each:03o}" for each in os.fsencode(function.__code__.co_filename))
    return re.sub(rf'(\.file\s+{first[1]}\s+)".*"', lambda found: f'{found[1]}"{name}"', ptx, count=1)


def adapt_triton(compiler: ModuleType) -> None:
    """Triton loads only the cubin, and its cache has the PTX beside that."""
    build = compiler.CompiledKernel.__init__

    @functools.wraps(build)
    def build_and_remember(kernel: Any, *args: Any, **kwargs: Any) -> None:
        build(kernel, *args, **kwargs)
        with relying_on("triton"):
            stages, source = kernel.asm, kernel.src
        if "cubin" in stages and "ptx" in stages:
            ptx = with_present_file(tidy_triton_ptx(stages["ptx"]), source)
            library.warpwise_keep_ptx(stages["cubin"], ptx.encode(), False)

    compiler.CompiledKernel.__init__ = build_and_remember


def dump_path_in(pipeline: str, option: str) -> str | None:
    found = re.search(rf"{option}=(?:'([^']*)'|([^\s}}]+))", pipeline)
    return found and (found[1] or found[2])


def adapt_cute(compiler: ModuleType) -> None:
    """CuTe DSL has ptxas built in, but writes the PTX and the cubin to files if its passes say so."""
    build = compiler.Compiler.compile

    @functools.wraps(build)
    def build_and_remember(self: Any, module: Any, pipeline: str, *args: Any, **kwargs: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            stems = {}
            for kind in ("ptx", "cubin"):
                option = f"dump-{kind}-path"
                stems[kind] = Path(dump_path_in(pipeline, option) or Path(folder, "kernel"))
                if option not in pipeline:
                    pipeline = pipeline.replace("cubin-format=", f"{option}='{stems[kind]}' cubin-format=", 1)
            result = build(self, module, pipeline, *args, **kwargs)
            # The pass adds the architecture and the kind to each name.
            for cubin in stems["cubin"].parent.glob(f"{glob.escape(stems['cubin'].name)}.*.cubin"):
                ptx = Path(
                    f"{stems['ptx']}{cubin.with_suffix('.ptx').name.removeprefix(stems['cubin'].name)}"
                )
                if ptx.exists():
                    library.warpwise_keep_ptx(cubin.read_bytes(), ptx.read_bytes(), True)
        return result

    compiler.Compiler.compile = build_and_remember


def adapt_extensions(builder: ModuleType) -> None:
    # With this in its commands, ninja builds an extension again that has been built without the checker.
    builder.COMMON_NVCC_FLAGS.append("-lineinfo")


def adapt_numba(dispatcher: ModuleType) -> None:
    build = dispatcher._Kernel.__init__

    @functools.wraps(build)
    def build_with_lines(kernel: Any, *args: Any, **options: Any) -> None:
        # Debug information has the lines already, and Numba warns if it is asked for both.
        build(kernel, *args, **(options if options.get("debug") else {**options, "lineinfo": True}))

    dispatcher._Kernel.__init__ = build_with_lines
