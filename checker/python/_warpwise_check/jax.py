"""Makes JAX use the simulated device, and never the CPU in silence."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any

from .runtime import note_unchecked, refuse

# XLA builds its graphs node by node, and its tuner needs kernels that have no PTX.
# The program's own flags follow these.
XLA_FLAGS = "--xla_gpu_enable_command_buffer= --xla_gpu_autotune_level=0"
# XLA's own kernels would overlap, and read each other's results through the read-only cache.
# No user can mend that.
NO_OVERLAP = " --xla_gpu_enable_pdl=false"


def adapt(bridge: ModuleType) -> None:
    start = bridge.backends
    # It looks for the driver's files in /dev.
    bridge.hardware_utils.has_visible_nvidia_gpu = lambda: True

    @functools.wraps(start)
    def start_on_device() -> Any:
        if bridge.backends_are_initialized():
            return start()
        # That check asks CUPTI for its version.
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
        # With CUDA's own pool, each array has its own bounds and lifetime.
        os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "cuda_async"
        flags = XLA_FLAGS + (NO_OVERLAP if sys.modules["jax"].__version_info__ >= (0, 10) else "")
        os.environ["XLA_FLAGS"] = f"{flags} {os.environ.get('XLA_FLAGS', '')}"
        # A cached program has no PTX.
        bridge.config.update("jax_enable_compilation_cache", False)
        backends = start()
        if bridge.config.jax_platforms.value == "cpu" or (
            "cuda" in backends and bridge.default_backend() == "cpu"
        ):
            note_unchecked("all of JAX")
        elif "cuda" not in backends:
            cause = bridge._backend_errors.get("cuda", "its plugin for CUDA is not installed")
            raise refuse(
                f"JAX would run on the CPU, where nothing is checked: {cause}. "
                "Install jax[cuda13], or set JAX_PLATFORMS=cpu if JAX only computes a reference"
            )
        return backends

    vars(bridge)["backends"] = start_on_device
