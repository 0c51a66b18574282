"""MXFP8 and NVFP4 in PyTorch, with their scales in CUTLASS's tiles, and a check of such outputs."""

from collections.abc import Callable

import torch
from output_checks import BF16_ERROR, FP8_ERROR, FP8_LARGEST, FP8_SMALLEST, agree
from torch import Tensor
from torch.nn import functional

FP4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
FP4_LARGEST = FP4_MAGNITUDES[-1]


def to_tiles(scales: Tensor) -> Tensor:
    rows, blocks = scales.shape
    padded = functional.pad(scales, (0, -blocks % 4, 0, -rows % 128))
    return padded.view(-1, 4, 32, padded.shape[1] // 4, 4).transpose(1, 3).reshape(padded.shape)


def from_tiles(tiles: Tensor) -> Tensor:
    """It keeps the padding, and takes several matrices at once."""
    return tiles.view(-1, tiles.shape[-1] // 4, 32, 4, 4).transpose(1, 3).reshape(tiles.shape)


def quantize_mxfp8(x: Tensor) -> tuple[Tensor, Tensor]:
    blocks = x.unflatten(-1, (-1, 32)).float()
    exponents = (blocks.abs().amax(-1) / FP8_LARGEST).log2().ceil().clamp(-127, 127)
    values = (blocks * torch.exp2(-exponents)[..., None]).to(torch.float8_e4m3fn)
    return values.flatten(-2), to_tiles((exponents + 127).to(torch.uint8))


def quantize_nvfp4(x: Tensor) -> tuple[Tensor, Tensor]:
    """With a global scale of 1."""
    blocks = x.unflatten(-1, (-1, 16)).float()
    scales = (blocks.abs().amax(-1) / FP4_LARGEST).clamp(max=FP8_LARGEST).to(torch.float8_e4m3fn).float()
    scaled = (blocks / scales[..., None]).flatten(-2)
    codes = 8 * (scaled < 0).to(torch.uint8)
    for low, high in zip(FP4_MAGNITUDES, FP4_MAGNITUDES[1:], strict=False):
        codes = codes + (scaled.abs() > (low + high) / 2)
    return codes[..., ::2] + 16 * codes[..., 1::2], to_tiles(scales).to(torch.float8_e4m3fn)


def decode_fp4(values: Tensor) -> Tensor:
    table = torch.tensor([*FP4_MAGNITUDES, *(-each for each in FP4_MAGNITUDES)], device=values.device)
    return table[torch.stack([values & 15, values >> 4], -1).flatten(-2).int()]


def matches_in_blocks(reference: Callable[..., Tensor]) -> Callable[..., bool]:
    """As `matches`, for MXFP8 or NVFP4. The padding of the scales must be zero."""

    def check(outputs: list[Tensor], *inputs: Tensor) -> bool:
        values, tiles = outputs
        is_fp4 = values.dtype == torch.uint8
        blocks = reference(*(each.float() for each in inputs)).unflatten(-1, (-1, 16 if is_fp4 else 32))
        rows, count = blocks.shape[-3:-1]
        padded = from_tiles(tiles.float())
        if padded[..., rows:, :].any() or padded[..., count:].any():
            return False
        scales, largest = padded[..., :rows, :count], blocks.abs().amax(-1)
        if is_fp4:
            wanted = (blocks / scales[..., None]).flatten(-2).clamp(-FP4_LARGEST, FP4_LARGEST)
            # Half a step is 0.25 below 2, 0.5 below 4, and 1 at 5.
            return agree(scales, largest / FP4_LARGEST, FP8_ERROR + BF16_ERROR, FP8_SMALLEST / 2) and agree(
                decode_fp4(values), wanted, 0.15 + BF16_ERROR, 0.25
            )
        scales = torch.exp2(scales - 127)
        share = largest / (FP8_LARGEST * scales)
        wanted = (blocks / scales[..., None]).flatten(-2)
        return bool(((share > 0.5) & (share <= 1)).all()) and agree(
            values, wanted, FP8_ERROR, FP8_SMALLEST / 2
        )

    return check
