"""NVFP4, MXFP4, MXFP8 and DeepGEMM's packed scales in PyTorch, for tests to compare with."""

import torch
from references import assert_stands_for
from torch.nn import functional

FP4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def from_tiles(scales, rows, blocks):
    """The scales in rows. The padding must be zero."""
    height, width = scales.shape
    plain = scales.view(torch.uint8).view(height // 128, width // 4, 32, 4, 4).permute(0, 3, 2, 1, 4)
    plain = plain.reshape(height, width)
    assert not plain[rows:].any() and not plain[:, blocks:].any()
    return plain[:rows, :blocks].contiguous().view(scales.dtype)


def decode_values(values):
    if values.dtype != torch.uint8:
        return values.double()
    table = torch.tensor([*FP4_MAGNITUDES, *(-each for each in FP4_MAGNITUDES)], dtype=torch.float64)
    return table[torch.stack([values & 15, values >> 4], -1).flatten(-2).long()]


def assert_packed(outputs, exact):
    """Each group of 128 has the least power of two that suits e4m3. The padding must be zero."""
    values, scales, exact = (each.cpu() for each in (*outputs, exact))
    exponents = torch.stack([scales >> 8 * i & 255 for i in range(4)], -1).flatten(-2).double()
    largest = functional.pad(exact, (0, -exact.shape[-1] % 128)).unflatten(-1, (-1, 128)).abs().amax(-1)
    wanted = (largest / 448).log2().ceil()
    assert torch.equal(exponents, functional.pad(wanted + 127, (0, -wanted.shape[-1] % 4)))
    assert_stands_for(values, wanted.exp2().repeat_interleave(128, -1)[..., : exact.shape[-1]], exact)


def assert_block_scaled(outputs, exact, global_scale=1.0, is_tiled=True):
    """Each block's largest value is near the top of the format, and each value is within half a step."""
    values, scales = (each.cpu() for each in outputs)
    exact = exact.cpu().flatten(0, -2)
    is_nvfp4, is_fp4 = scales.dtype != torch.uint8, values.dtype == torch.uint8
    blocks = exact.unflatten(-1, (-1, 16 if is_nvfp4 else 32))
    scales = from_tiles(scales, *blocks.shape[:2]) if is_tiled else scales.flatten(0, -2)
    scales = scales.double() / global_scale if is_nvfp4 else torch.exp2(scales.double() - 127)
    wanted = blocks / scales[..., None]
    largest = wanted.abs().amax(-1) / (6 if is_fp4 else 448)
    low, high = (1 - 2**-4, 1 + 2**-4) if is_nvfp4 else (0.5, 1)
    assert ((largest >= low - 1e-5) & (largest <= high + 1e-5)).all()
    least_exponent, mantissa_bits = (0, 1) if is_fp4 else (-6, 3)
    step = torch.exp2(wanted.abs().log2().floor().clamp(min=least_exponent) - mantissa_bits)
    assert ((decode_values(values).view_as(wanted) - wanted).abs() <= step * 0.5001).all()
