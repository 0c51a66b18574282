"""Gets the PTX and the source lines of kernels that Python packages compile."""

import functools
import re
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


def adapt_triton(compiler: ModuleType) -> None:
    """Triton runs ptxas itself, and loads only the cubin."""
    build = compiler.CompiledKernel.__init__

    @functools.wraps(build)
    def build_and_remember(kernel: Any, *args: Any, **kwargs: Any) -> None:
        build(kernel, *args, **kwargs)
        with relying_on("triton"):
            stages = kernel.asm
        if "cubin" in stages and "ptx" in stages:
            library.warpwise_remember_ptx(stages["cubin"], tidy_triton_ptx(stages["ptx"]).encode())

    compiler.CompiledKernel.__init__ = build_and_remember


def adapt_cupy(compiler: ModuleType) -> None:
    """Its other compiler, NVRTC, needs no help."""
    build = compiler.compile_using_nvcc

    @functools.wraps(build)
    def build_and_remember(source: str, options: tuple[str, ...] = (), *args: Any, **kwargs: Any) -> Any:
        cubin = build(source, options, *args, **kwargs)
        if kwargs.get("code_type") == "cubin" and not kwargs.get("separate_compilation"):
            lines = () if "-G" in options else ("-lineinfo",)
            ptx = build(source, (*options, *lines), *args, **{**kwargs, "code_type": "ptx"})
            library.warpwise_remember_ptx(cubin, ptx)
        return cubin

    vars(compiler)["compile_using_nvcc"] = build_and_remember


def adapt_extensions(builder: ModuleType) -> None:
    builder.COMMON_NVCC_FLAGS.append("-lineinfo")


def adapt_numba(dispatcher: ModuleType) -> None:
    build = dispatcher._Kernel.__init__

    @functools.wraps(build)
    def build_with_lines(kernel: Any, *args: Any, **options: Any) -> None:
        # Debug information has the lines already, and Numba warns if it is asked for both.
        build(kernel, *args, **(options if options.get("debug") else {**options, "lineinfo": True}))

    dispatcher._Kernel.__init__ = build_with_lines
