import sys
from pathlib import Path

import cupy

header = Path(__file__).with_name("rotate.cuh")
kernel = cupy.RawKernel(f'#include "{header}"', "rotate_values", backend=sys.argv[1])
values = cupy.arange(64, dtype=cupy.int32)
kernel((1,), (64,), (values, cupy.int32(sys.argv[2] == "careful")))
print(values[0], values[63])
if sys.argv[2] == "careful":
    assert (values * 2).sum() == 63 * 64
