"""Moves a tensor's elements between the simulated device and the host, in the current stream's order.

The checker sees exactly those elements read or written, as it would with a kernel, so a race between an
operator and a kernel is still found. That the host waits meanwhile orders nothing.
"""

from __future__ import annotations

import ctypes

import torch

from .runtime import expect_success, library


def current_stream(tensor: torch.Tensor) -> int:
    return int(torch._C._cuda_getCurrentRawStream(tensor.get_device()))


class Layout(ctypes.Structure):
    """The bytes of each unbroken run, and the pitch and count of each loop round it."""

    _fields_ = (
        ("width", ctypes.c_size_t),
        ("loops", ctypes.c_size_t),
        ("pitches", ctypes.POINTER(ctypes.c_size_t)),
        ("counts", ctypes.POINTER(ctypes.c_size_t)),
    )


def layout_of(tensor: torch.Tensor) -> Layout:
    width = tensor.element_size()
    loops = sorted(
        (stride * width, tensor.size(axis))
        for axis, stride in enumerate(tensor.stride())
        if tensor.size(axis) > 1 and stride != 0
    )
    while loops and loops[0][0] == width and all(pitch >= width * loops[0][1] for pitch, _ in loops[1:]):
        width *= loops.pop(0)[1]
    sizes = ctypes.c_size_t * len(loops)
    return Layout(width, len(loops), sizes(*(each[0] for each in loops)), sizes(*(each[1] for each in loops)))


def no_marks_for(tensor: torch.Tensor) -> torch.Tensor:
    """A bool for each byte from its first element to its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return torch.zeros((last + 1) * tensor.element_size(), dtype=torch.bool, device="cpu")


def unwritten_bytes(tensor: torch.Tensor) -> torch.Tensor | None:
    """For a tensor that was just moved to the host, a mark for each byte, or None if all are written."""
    layout = ctypes.byref(layout_of(tensor))
    if tensor.numel() == 0 or not library.warpwise_find_unwritten(tensor.data_ptr(), layout, None):
        return None
    marks = no_marks_for(tensor)
    library.warpwise_find_unwritten(tensor.data_ptr(), layout, marks.data_ptr())
    return marks


def transfer(target: torch.Tensor, source: torch.Tensor, garbage: torch.Tensor | None = None) -> None:
    """Both have the same sizes and strides, and one is on the device. Where `garbage` is true, the device's
    element becomes unwritten."""
    if target.numel() == 0:
        return
    marks = None
    if garbage is not None and garbage.any():
        marks, size = no_marks_for(source), source.element_size()
        strides = [each * size for each in source.stride()]
        marks.as_strided((*source.shape, size), (*strides, 1)).copy_(garbage[..., None])
    on_device = target if target.is_cuda else source
    with torch.cuda.device(on_device.device):
        expect_success(
            library.warpwise_copy_in_stream(
                target.data_ptr(),
                source.data_ptr(),
                ctypes.byref(layout_of(on_device)),
                None if marks is None else marks.data_ptr(),
                current_stream(on_device),
            )
        )


def with_flags_of(tensor: torch.Tensor, twin: torch.Tensor) -> torch.Tensor:
    torch._C._set_conj(twin, tensor.is_conj())
    torch._C._set_neg(twin, tensor.is_neg())
    return twin


def laid_out_like(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    return with_flags_of(
        tensor, torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
    )


def moved(tensor: torch.Tensor, device: torch.device, garbage: torch.Tensor | None = None) -> torch.Tensor:
    twin = laid_out_like(tensor, device)
    transfer(twin, tensor, garbage)
    return twin


def write_back(target: torch.Tensor, result: torch.Tensor, garbage: torch.Tensor | None) -> None:
    """An operator may have resized the host's twin of `target`."""
    if target.shape != result.shape:
        target.resize_(result.shape)
    if (target.stride(), target.dtype) != (result.stride(), result.dtype):
        result = laid_out_like(target, result.device).copy_(result)
    transfer(target, result, garbage)
