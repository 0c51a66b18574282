"""Adapts a package just after the program has imported it."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# A module, and the function of ours that takes it.
ADAPTERS = {
    "torch": ("pytorch", "adapt"),
    "torch.utils.cpp_extension": ("compilers", "adapt_extensions"),
    "cupy.cuda.compiler": ("compilers", "adapt_cupy"),
    "triton.compiler.compiler": ("compilers", "adapt_triton"),
    "numba.cuda.dispatcher": ("compilers", "adapt_numba"),
}


class Watcher:
    def __init__(self) -> None:
        self.searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ADAPTERS or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching.remove(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            file, function = ADAPTERS[name]
            getattr(importlib.import_module(f"{__package__}.{file}"), function)(module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def install() -> None:
    sys.meta_path.insert(0, Watcher())
