"""The operators' jobs in float64, and how close a result must come. Importing this registers them."""

import itertools
import sys
from pathlib import Path

import torch
from torch.nn import functional

# An installed warpwise comes first.
sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))
import warpwise.torch  # noqa: E402, F401

ops = torch.ops.warpwise
ROUNDING = {torch.float32: 0, torch.float16: 2**-11, torch.bfloat16: 2**-8}


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype)


def inputs(*shapes):
    """Each shape in each type: contiguous, and as an unaligned slice."""
    for shape, dtype in itertools.product(shapes, ROUNDING):
        yield random(*shape, dtype=dtype)
        yield random(*shape[:-1], shape[-1] + 3, dtype=dtype)[..., 1:-2]


def assert_rounded(actual, exact, of_cancelling=0):
    smallest = (2**-25 if actual.dtype == torch.float16 else 1e-37) + of_cancelling
    torch.testing.assert_close(actual.double(), exact, rtol=ROUNDING[actual.dtype] + 4e-6, atol=smallest)


def exact_norm(x, weight):
    return functional.rms_norm(x.double(), weight.shape, weight.double(), 1e-6)


def exact_gated(activation, x, **named):
    gate, up = x.double().chunk(2, -1)
    return activation(gate, **named) * up


def assert_quantized(outputs, exact, run=128, of_cancelling=0):
    values, scales = outputs
    groups = functional.pad(exact, (0, -exact.shape[-1] % run)).unflatten(-1, (-1, run))
    assert_rounded(scales, groups.abs().amax(-1).clamp(min=1e-10) / 448, of_cancelling)
    assert_stands_for(values, scales.repeat_interleave(run, -1)[..., : exact.shape[-1]], exact, of_cancelling)


def assert_stands_for(values, scales, exact, of_cancelling=0):
    allowed = exact.abs() * (2**-4 + 1e-5) + scales.double() * 2**-10 + of_cancelling
    assert ((values.double() * scales.double() - exact).abs() <= allowed).all()


def exact_rotation(heads, angles, pairing):
    cosine, sine = angles.double().unsqueeze(-2).chunk(2, -1)
    turned = angles.shape[-1]
    parts = (
        (slice(0, turned, 2), slice(1, turned, 2))
        if pairing == "adjacent"
        else (slice(turned // 2), slice(turned // 2, turned))
    )
    a, b = (heads[..., part] for part in parts)
    result = heads.clone()
    result[..., parts[0]], result[..., parts[1]] = a * cosine - b * sine, b * cosine + a * sine
    return result
