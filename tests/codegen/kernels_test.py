"""No ready kernel uses local memory."""

import sys
from pathlib import Path

from toolkit import compile_kernels

SOURCE = Path(__file__).resolve().with_name("ready_kernels.cu")
kernels = compile_kernels(f'#define THOROUGH\n#include "{SOURCE}"\n', 90)
spilling = [name for name, kernel in kernels.items() if " 0 bytes stack frame" not in kernel.resources]
assert len(kernels) > 300, kernels.keys()
sys.exit("\n".join(spilling) or None)
