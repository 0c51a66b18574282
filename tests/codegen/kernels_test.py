"""No ready kernel uses local memory on Hopper, but for four words in `linear` with more than 8 rows."""

import re
import sys
from pathlib import Path

from toolkit import kernel_resources

SOURCE = Path(__file__).resolve().with_name("ready_kernels.cu")
kernels = kernel_resources(f'#define THOROUGH\n#include "{SOURCE}"\n', "90a")
spilling = [
    name
    for name, resources in kernels.items()
    # Two octets of rows fill all the registers that leave room for the next kernel's block.
    if int(re.search(r"(\d+) bytes stack frame", resources)[1])
    > (16 if re.search("linear_form.*Li2ELb", name) else 0)
]
assert len(kernels) > 300, kernels.keys()
sys.exit("\n".join(spilling) or None)
