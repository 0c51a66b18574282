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


def adapt_numba(dispatcher: ModuleType) -> None:
    build = dispatcher._Kernel.__init__

    @functools.wraps(build)
    def build_with_lines(kernel: Any, *args: Any, **options: Any) -> None:
        # Debug information has the lines already, and Numba warns if it is asked for both.
        build(kernel, *args, **(options if options.get("debug") else {**options, "lineinfo": True}))

    dispatcher._Kernel.__init__ = build_with_lines
