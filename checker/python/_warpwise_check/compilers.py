"""Gets the PTX and the source lines of kernels that Python packages compile."""

import functools
from types import ModuleType
from typing import Any

from .runtime import library


def adapt_triton(compiler: ModuleType) -> None:
    """Triton runs ptxas itself, and loads only the cubin."""
    build = compiler.CompiledKernel.__init__

    @functools.wraps(build)
    def build_and_remember(kernel: Any, *args: Any, **kwargs: Any) -> None:
        build(kernel, *args, **kwargs)
        if "cubin" in kernel.asm and "ptx" in kernel.asm:
            library.warpwise_remember_ptx(kernel.asm["cubin"], kernel.asm["ptx"].encode())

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
