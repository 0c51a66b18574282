"""Through link-time optimisation, so that no PTX exists until the link."""

import ctypes
import sys
from pathlib import Path

from cuda import core
from cuda.bindings import runtime

device = core.Device()
device.set_current()
source = f'#include "{Path(__file__).with_name("rotate.cuh")}"'
options = core.ProgramOptions(arch="sm_90", link_time_optimization=True)
part = core.Program(source, "c++", options).compile("ltoir")
linked = core.Linker(part, options=core.LinkerOptions(arch="sm_90", link_time_optimization=True)).link(
    "cubin"
)

status, address = runtime.cudaMallocManaged(256, runtime.cudaMemAttachGlobal)
assert status == 0
values = (ctypes.c_int * 64).from_address(address)
values[:] = range(64)
arguments = ctypes.c_uint64(address), ctypes.c_int(sys.argv[1] == "careful")
stream = device.create_stream()
core.launch(stream, core.LaunchConfig(grid=1, block=64), linked.get_kernel("rotate_values"), *arguments)
stream.sync()
print(values[0], values[63])
