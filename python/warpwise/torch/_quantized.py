"""The operators that return fp8 values and their scales."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ._checks import check_device, check_floats, check_type, require
from ._native import Value, flat, launch, operator, written
from ._rows import check_norm, gated_shape, is_by_tanh

E4M3 = torch.float8_e4m3fn
GROUP_SIZE = 128
CPP_SCALES = {
    "group": "group_scales",
    "group_column_major": "group_scales",
    "row": "row_scales",
    "tensor": "tensor_scale",
}


def check_fp8(dtype: torch.dtype) -> None:
    if dtype not in (E4M3, torch.float8_e5m2):
        raise TypeError(f"warpwise: dtype must be float8_e4m3fn or float8_e5m2, not {dtype}")


class Output:
    """New fp8 values and scales, and how a launcher takes them."""

    def __init__(
        self,
        x: Tensor,
        shape: Sequence[int],
        scales: str,
        power_of_two: bool,
        scale: Tensor | None,
        dtype: torch.dtype,
    ) -> None:
        require(scales in CPP_SCALES, f"scales is {scales!r}, not one of {list(CPP_SCALES)}")
        require(
            (scale is not None) == (scales == "tensor"), "scale goes with scales='tensor', and only with it"
        )
        check_device(x=x, scale=scale)
        check_type([torch.float32], scale=scale)
        check_fp8(dtype)
        self.values = x.new_empty(shape, dtype=dtype)
        *rows, columns = shape
        groups = (columns + GROUP_SIZE - 1) // GROUP_SIZE
        given: Value
        if scale is not None:
            require(
                scale.numel() == 1 and not power_of_two, "a given scale is one number, and is not rounded"
            )
            # An operator cannot return its argument.
            self.scales, given = scale.new_empty(0), flat(scale)
        elif scales == "group_column_major":
            count = math.prod(rows)
            strides = [math.prod(rows[i + 1 :]) for i in range(len(rows))]
            aligned = (count + 3) // 4 * 4
            self.scales = x.new_empty_strided((*rows, groups), (*strides, aligned), dtype=torch.float32)
            given = self.scales.as_strided((groups, count), (aligned, 1))
        else:
            self.scales = given = x.new_empty(
                (*rows, groups if scales == "group" else 1), dtype=torch.float32
            )
        is_plain = scales == "group" and not power_of_two
        self.parameters = (x.dtype, dtype, "matrix<float>" if is_plain else CPP_SCALES[scales])
        self.arguments = (self.values, given, power_of_two, scales == "group_column_major")


@operator()
def find_tensor_scale(x: Tensor, power_of_two: bool = False, dtype: torch.dtype = E4M3) -> Tensor:
    check_floats(x=x)
    check_fp8(dtype)
    scale = x.new_empty(1, dtype=torch.float32)
    launch("find_tensor_scale", (x.dtype, dtype), scale, x, power_of_two)
    return scale


@operator()
def quantize_fp8(
    x: Tensor,
    scales: str = "group",
    power_of_two: bool = False,
    scale: Tensor | None = None,
    dtype: torch.dtype = E4M3,
) -> tuple[Tensor, Tensor]:
    check_floats(x=x)
    out = Output(x, x.shape, scales, power_of_two, scale, dtype)
    launch("quantize_fp8", out.parameters, *out.arguments, x)
    return out.values, out.scales


@operator("residual")
def add_rms_norm_fp8(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    epsilon: float,
    one_plus: bool = False,
    scales: str = "group",
    power_of_two: bool = False,
    scale: Tensor | None = None,
    dtype: torch.dtype = E4M3,
) -> tuple[Tensor, Tensor]:
    check_norm(x, weight, residual)
    out = Output(x, x.shape, scales, power_of_two, scale, dtype)
    launch(
        "add_rms_norm_fp8", (*out.parameters, one_plus), *out.arguments, written(residual), x, weight, epsilon
    )
    return out.values, out.scales


@operator()
def silu_mul_fp8(
    x: Tensor,
    scales: str = "group",
    power_of_two: bool = False,
    scale: Tensor | None = None,
    dtype: torch.dtype = E4M3,
) -> tuple[Tensor, Tensor]:
    out = Output(x, gated_shape(x), scales, power_of_two, scale, dtype)
    launch("silu_mul_fp8", out.parameters, *out.arguments, x)
    return out.values, out.scales


@operator()
def gelu_mul_fp8(
    x: Tensor,
    approximate: str = "none",
    scales: str = "group",
    power_of_two: bool = False,
    scale: Tensor | None = None,
    dtype: torch.dtype = E4M3,
) -> tuple[Tensor, Tensor]:
    out = Output(x, gated_shape(x), scales, power_of_two, scale, dtype)
    launch("gelu_mul_fp8", out.parameters, *out.arguments, x, is_by_tanh(approximate))
    return out.values, out.scales
