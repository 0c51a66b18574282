"""Lets a graph capture PyTorch's operators. The capture allocates the results, and a replay computes them."""

from __future__ import annotations

import ctypes
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from . import operators, tensors
from .calls import Call, device_among
from .runtime import expect_success, library

# With these, the host would have to wait for the device.
NEEDING_CONTENTS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}

# Each captured call, with the places of its results.
_steps: list[tuple[Call, list[Any]]] = []


def address_only(value: Any) -> Any:
    """A graph keeps no device tensor alive, and reads a single number on the host during the capture."""
    if not isinstance(value, torch.Tensor):
        return value
    if not value.is_cuda:
        return value.detach().clone() if value.dim() == 0 else value.detach()
    storage = value.untyped_storage()
    borrowed = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), value.device, storage.nbytes()
    )
    # In deterministic mode torch.empty would fill the new tensor, and that would be captured too.
    form = {
        "nbytes": storage.nbytes(),
        "data_ptr": storage.data_ptr(),
        "size": value.shape,
        "stride": value.stride(),
        "dtype": value.dtype,
        "device": value.device,
        "storage_offset": value.storage_offset(),
    }
    return tensors.with_flags_of(
        value, torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(form, borrowed)
    )


@ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_void_p)  # type: ignore[untyped-decorator]
def replay(step: int, stream: int) -> None:
    call, results = _steps[step]
    try:
        place = torch.cuda.ExternalStream(stream, device_among(call.values))
        with torch._C.DisableTorchFunction(), torch.autocast("cpu", enabled=False), torch.cuda.stream(place):
            operators.compute(call, results)
    except Exception as error:
        # An exception cannot pass through the launch. If the device has failed, its finding says why.
        if "CUDA error" not in str(error):
            library.warpwise_refuse(f"{call.name} failed when a graph was replayed: {error}".encode())


def results_without_contents(call: Call) -> tuple[Any, dict[int, torch.Tensor]]:
    """Also returns the twin that stood for each tensor."""
    on_meta, twins = call.on_meta()
    try:
        return on_meta.run(), twins
    except (NotImplementedError, RuntimeError) as error:
        if NEEDING_CONTENTS & set(call.operator.tags):
            raise RuntimeError(
                f"CUDA error: operation not permitted when stream is capturing (in {call.name})"
            ) from error
    twins = {
        id(each): tensors.laid_out_like(each, operators.CPU).zero_() for each in call.tensors if each.is_cuda
    }
    return operators.run_on_twins(call, twins, seed=0), twins


def capture(call: Call) -> Any:
    shapes, twins = results_without_contents(call)
    device = device_among(call.values)
    originals = {id(twins.get(id(each), each)): each for each in call.written()}
    for each in call.written():
        if each.is_cuda and each.shape != twins[id(each)].shape:
            each.resize_(twins[id(each)].shape)

    def allocate(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return originals[id(value)] if id(value) in originals else tensors.laid_out_like(value, device)

    result = tree_map(allocate, shapes)
    _steps.append((call.mapped(address_only), [address_only(each) for each in tree_leaves(result)]))
    stream = torch._C._cuda_getCurrentRawStream(device.index)
    expect_success(library.warpwise_capture_step(stream, replay, len(_steps) - 1))
    return result
