"""No ready kernel uses local memory."""

import sys
from pathlib import Path

from toolkit import kernel_resources

SOURCE = Path(__file__).resolve().with_name("ready_kernels.cu")
kernels = kernel_resources(f'#define THOROUGH\n#include "{SOURCE}"\n', 90)
spilling = [name for name, resources in kernels.items() if " 0 bytes stack frame" not in resources]
assert len(kernels) > 300, kernels.keys()
sys.exit("\n".join(spilling) or None)
