"""Moves a tensor's elements between the simulated device and the host, in the current stream's order.

The checker sees exactly those elements read or written, as it would with a kernel, so a race between an
operator and a kernel is still found. That the host waits meanwhile orders nothing.
"""

import ctypes

import torch

from .runtime import expect_success, library


def current_stream(tensor: torch.Tensor) -> int:
    return int(torch._C._cuda_getCurrentRawStream(tensor.get_device()))


def runs_of(tensor: torch.Tensor) -> tuple[int, list[tuple[int, int]]]:
    """The bytes of each unbroken run, and the pitch and count of each loop round it."""
    width = tensor.element_size()
    loops = sorted(
        (stride * width, tensor.size(axis))
        for axis, stride in enumerate(tensor.stride())
        if tensor.size(axis) > 1 and stride != 0
    )
    while loops and loops[0][0] == width and all(pitch >= width * loops[0][1] for pitch, _ in loops[1:]):
        width *= loops.pop(0)[1]
    return width, loops


def transfer(target: torch.Tensor, source: torch.Tensor) -> None:
    """Both have the same sizes and strides, and one is on the device."""
    if target.numel() == 0:
        return
    on_device = target if target.is_cuda else source
    width, loops = runs_of(on_device)
    sizes = ctypes.c_size_t * len(loops)
    pitches, counts = sizes(*(each[0] for each in loops)), sizes(*(each[1] for each in loops))
    with torch.cuda.device(on_device.device):
        stream = current_stream(on_device)
        expect_success(
            library.warpwise_copy_in_stream(
                target.data_ptr(), source.data_ptr(), width, pitches, counts, len(loops), stream
            )
        )


def laid_out_like(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    twin = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
    torch._C._set_conj(twin, tensor.is_conj())
    torch._C._set_neg(twin, tensor.is_neg())
    return twin


def moved(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    twin = laid_out_like(tensor, device)
    transfer(twin, tensor)
    return twin


def write_back(target: torch.Tensor, result: torch.Tensor) -> None:
    """An operator may have resized the host's twin of `target`."""
    if target.shape != result.shape:
        target.resize_(result.shape)
    if target.stride() != result.stride():
        result = laid_out_like(target, result.device).copy_(result)
    transfer(target, result)
