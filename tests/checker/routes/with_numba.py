import sys

import numpy
from numba import cuda, int32


@cuda.jit
def rotate_values(values, is_careful):
    staged = cuda.shared.array(64, int32)
    me = cuda.threadIdx.x
    staged[me] = values[me]
    if is_careful:
        cuda.syncthreads()
    values[me] = staged[(me + 1) % 64]  # races


values = cuda.to_device(numpy.arange(64, dtype=numpy.int32))
rotate_values[1, 64](values, sys.argv[1] == "careful")
print(*values.copy_to_host()[[0, 63]])
