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
    "torch._inductor.cudagraph_trees": ("pools", "adapt_graph_trees"),
    "jax._src.xla_bridge": ("jax", "adapt"),
    "cupy": ("pools", "adapt_cupy"),
    "cutlass.base_dsl.compiler": ("compilers", "adapt_cute"),
    "triton.compiler.compiler": ("compilers", "adapt_triton"),
    "numba.cuda.dispatcher": ("compilers", "adapt_numba"),
    "triton.testing": ("tuners", "adapt_triton_timers"),
    "triton.runtime.autotuner": ("tuners", "adapt_triton"),
    "torch._inductor.runtime.benchmarking": ("tuners", "adapt_inductor"),
    "quack.autotuner": ("tuners", "adapt_quack"),
    "cuda.tile.tune._tune": ("tuners", "adapt_cuda_tile"),
    "flashinfer.autotuner": ("tuners", "adapt_flashinfer"),
}

# If a package has moved one of those modules, its adapter would never be called. So the module is looked for
# once the package is there.
EXPECTED_IN = {
    "jax": "jax._src.xla_bridge",
    "triton": "triton.compiler.compiler",
    "numba.cuda": "numba.cuda.dispatcher",
}


def adapt(module: ModuleType, name: str) -> None:
    # Only now, since these load the simulator.
    from . import lines, runtime

    lines.start()
    with runtime.relying_on(name.partition(".")[0]):
        expected = EXPECTED_IN.get(name)
        if expected and expected not in sys.modules and importlib.util.find_spec(expected) is None:
            raise ModuleNotFoundError(f"there is no module {expected}")
        if name in ADAPTERS:
            file, function = ADAPTERS[name]
            getattr(importlib.import_module(f"{__package__}.{file}"), function)(module)


class Watcher:
    def __init__(self) -> None:
        self.searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (name not in ADAPTERS and name not in EXPECTED_IN) or name in self.searching:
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
            adapt(module, name)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def install() -> None:
    sys.meta_path.insert(0, Watcher())
