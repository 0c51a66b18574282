"""No ready kernel uses local memory. The PyTorch example instantiates them all."""

import sys

from toolkit import INCLUDE, compile_kernels

kernels = compile_kernels((INCLUDE.parent / "examples/pytorch/launchers.cu").read_text(), 90)
spilling = [name for name, kernel in kernels.items() if " 0 bytes stack frame" not in kernel.resources]
assert len(kernels) > 50, kernels.keys()
sys.exit("\n".join(spilling) or None)
