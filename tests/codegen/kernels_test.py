"""No ready kernel uses local memory, but for a few words in a product of more than 8 rows."""

import re
import sys
from pathlib import Path

from toolkit import kernel_resources

SOURCE = Path(__file__).resolve().with_name("ready_kernels.cu")
kernels = kernel_resources(f'#define THOROUGH\n#include "{SOURCE}"\n', 90)
# In `linear`, two octets of rows fill all the registers that leave room for the next kernel's block.
# In `decode_layers` they fill all that an SM has.
ALLOWED_BYTES = {"linear_form.*Li2ELb": 16, "layers_form.*Li2ELb": 48}
spilling = [
    name
    for name, resources in kernels.items()
    if int(re.search(r"(\d+) bytes stack frame", resources)[1])
    > sum(count for form, count in ALLOWED_BYTES.items() if re.search(form, name))
]
assert len(kernels) > 300, kernels.keys()
sys.exit("\n".join(spilling) or None)
