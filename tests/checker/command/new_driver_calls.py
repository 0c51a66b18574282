"""Calls that newer toolkits than the one at hand make.

usage: new_driver_calls.py concatenated | multicast | module FILE
"""

import sys
from ctypes import CDLL, CFUNCTYPE, Structure, addressof, byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

driver = CDLL("libcuda.so.1")
GRANULE = 2 << 20


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def made_by(name, *arguments):
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result


def print_target(file):
    module = made_by("cuModuleLoad", bytes(Path(file)))
    kernel = made_by("cuModuleGetFunction", module, b"write_target")
    out, target = made_by("cuMemAlloc_v2", c_size_t(4)), c_int()
    parameters = (c_void_p * 1)(addressof(out))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    call("cuMemcpyDtoH_v2", byref(target), out, c_size_t(4))
    print(target.value)


def concatenated():
    print_target(Path(__file__).with_name("concatenated.fatbin"))


class MemoryProperties(Structure):
    _fields_ = [
        ("type", c_int),
        ("handles", c_int),
        ("place", c_int),
        ("device", c_int),
        ("rest", c_uint64 * 2),
    ]


def multicast():
    team = made_by("cuMulticastCreate", (c_uint64 * 4)(2, GRANULE))
    for device in (0, 1):
        call("cuMulticastAddDevice", team, device)
    memory = made_by("cuMemCreate", c_size_t(GRANULE), byref(MemoryProperties(1, 0, 1, 1)), c_uint64(0))
    address = c_void_p()
    call("cuGetProcAddress_v2", b"cuMulticastBindMem", byref(address), 13010, c_uint64(0), None)
    bind = CFUNCTYPE(c_int, c_void_p, c_int, c_size_t, c_void_p, c_size_t, c_size_t, c_uint64)(address.value)
    print(*(bind(team, device, 0, memory, 0, GRANULE, 0) for device in (0, 1)))


call("cuInit", 0)
call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))
{"concatenated": concatenated, "multicast": multicast, "module": print_target}[sys.argv[1]](*sys.argv[2:])
