"""Importing this registers the ready kernels as `torch.ops.warpwise.*`. They have no gradients.

Each operator has a function that checks the arguments and makes the outputs, which is all that torch.compile
runs while it traces, and one that launches the kernel.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import torch
from native import FLOATS, launch
from torch import Tensor

_library = torch.library.Library("warpwise", "DEF")


def _register(schema: str, make_outputs: Callable[..., Any], run: Callable[..., None]) -> None:
    def implementation(*arguments: Any) -> Any:
        outputs = make_outputs(*arguments)
        run(outputs, *arguments)
        return outputs

    name = _library.define(schema)
    _library.impl(name, implementation, "CompositeExplicitAutograd")
    torch.library.register_fake(f"warpwise::{name}", make_outputs, lib=_library)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(f"warpwise: {otherwise}")


def _check_device(first: Tensor, *others: Tensor) -> None:
    devices = [each.device for each in (first, *others)]
    _require(
        first.is_cuda and len(set(devices)) == 1, f"the tensors must be on one CUDA device, not {devices}"
    )


def _check_floats(first: Tensor, *others: Tensor) -> None:
    _check_device(first, *others)
    types = [each.dtype for each in (first, *others)]
    if first.dtype not in FLOATS or len(set(types)) != 1:
        raise TypeError(f"warpwise: the tensors must be all float32, float16 or bfloat16, not {types}")
    _require(first.dim() >= 1, "a scalar has no rows")


def _read(x: Tensor) -> Tensor:
    """The last dimension as rows. It is copied only if its strides demand that."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return rows if rows.stride(1) == 1 else rows.contiguous()


def _written(x: Tensor) -> Tensor:
    rows = _read(x)
    _require(
        rows.data_ptr() == x.data_ptr(),
        "a tensor that is written in place needs contiguous, evenly spaced rows",
    )
    return rows


def _norm_output(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    _check_floats(x, weight)
    _require(weight.shape == x.shape[-1:], f"the weight's shape is {weight.shape}, not {x.shape[-1:]}")
    return x.new_empty(x.shape)


def _add_norm_output(x: Tensor, residual: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    _check_floats(x, residual)
    _require(residual.shape == x.shape, f"the residual's shape is {residual.shape}, not {x.shape}")
    return _norm_output(x, weight, epsilon)


def _softmax_output(x: Tensor, temperature: float) -> Tensor:
    _check_floats(x)
    return x.new_empty(x.shape)


def _topk_outputs(logits: Tensor, k: int, renormalize: bool) -> tuple[Tensor, Tensor]:
    _check_floats(logits)
    _require(1 <= k <= 16, f"k is {k}, not from 1 to 16")
    shape = (*logits.shape[:-1], k)
    return logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=torch.int32)


def _int(value: int) -> ctypes.c_int:
    """Clamped, so that a count too large for C is refused or means "all", and does not wrap."""
    return ctypes.c_int(max(-1, min(value, 2**31 - 1)))


def _route_outputs(
    logits: Tensor, bias: Tensor, k: int, groups: int, kept_groups: int, renormalize: bool, scale: float
) -> tuple[Tensor, Tensor]:
    outputs = _topk_outputs(logits, k, renormalize)
    _check_device(logits, bias)
    if bias.dtype != torch.float32:
        raise TypeError(f"warpwise: the bias must be float32, not {bias.dtype}")
    _require(bias.shape == logits.shape[-1:], f"the bias's shape is {bias.shape}, not {logits.shape[-1:]}")
    return outputs


def _route(
    outputs: tuple[Tensor, Tensor],
    logits: Tensor,
    bias: Tensor,
    k: int,
    groups: int,
    kept_groups: int,
    renormalize: bool,
    scale: float,
) -> None:
    matrices = (*map(_written, outputs), _read(logits), _read(bias))
    launch("route_grouped", *matrices, _int(groups), _int(kept_groups), renormalize, scale)


def _top_k_outputs(logits: Tensor, k: int, is_sorted: bool) -> tuple[Tensor, Tensor]:
    _check_floats(logits)
    _require(1 <= k <= 2048, f"k is {k}, not from 1 to 2,048")
    shape = (*logits.shape[:-1], k)
    return logits.new_empty(shape), logits.new_empty(shape, dtype=torch.int32)


def _sample_output(logits: Tensor, seeds: Tensor, offsets: Tensor, *filters: float) -> Tensor:
    _check_floats(logits)
    _check_device(logits, seeds, offsets)
    for each in (seeds, offsets):
        if each.dtype != torch.int64:
            raise TypeError(f"warpwise: seeds and offsets must be int64, not {each.dtype}")
        _require(
            each.shape == logits.shape[:-1],
            f"each row needs a seed and an offset, not the shape {each.shape}",
        )
    return logits.new_empty(logits.shape[:-1], dtype=torch.int32)


def _sample(
    out: Tensor,
    logits: Tensor,
    seeds: Tensor,
    offsets: Tensor,
    temperature: float,
    top_k: int,
    top_p: float,
    min_p: float,
) -> None:
    numbers = [_read(each.flatten()) for each in (seeds, offsets)]
    launch("sample", _written(out.flatten()), _read(logits), *numbers, temperature, _int(top_k), top_p, min_p)


def _quantize_outputs(x: Tensor) -> tuple[Tensor, Tensor]:
    _check_floats(x)
    groups = (*x.shape[:-1], (x.shape[-1] + 127) // 128)
    return x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(groups, dtype=torch.float32)


def _transpose_output(x: Tensor) -> Tensor:
    _check_device(x)
    _require(x.dim() == 2, f"transpose takes a matrix, not the shape {x.shape}")
    if x.element_size() > 4:
        raise TypeError(f"warpwise: transpose takes elements of 1, 2 or 4 bytes, not {x.dtype}")
    return x.new_empty((x.shape[1], x.shape[0]))


def _check_pool(pool: Tensor, indices: Tensor) -> None:
    _check_device(pool, indices)
    _require(pool.dim() == 2 and indices.dim() == 1, "the pool must be a matrix, and the indices a vector")
    if indices.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"warpwise: the indices must be int32 or int64, not {indices.dtype}")


def _gather_output(pool: Tensor, indices: Tensor) -> Tensor:
    _check_pool(pool, indices)
    return pool.new_empty((indices.shape[0], pool.shape[1]))


def _check_scatter(pool: Tensor, indices: Tensor, rows: Tensor) -> None:
    _check_pool(pool, indices)
    _check_device(pool, rows)
    if rows.dtype != pool.dtype:
        raise TypeError(f"warpwise: the rows are {rows.dtype}, and the pool is {pool.dtype}")
    wanted = (indices.shape[0], pool.shape[1])
    _require(rows.shape == wanted, f"the rows' shape is {rows.shape}, not {wanted}")


_register(
    "rms_norm(Tensor x, Tensor weight, float epsilon) -> Tensor",
    _norm_output,
    lambda out, x, weight, epsilon: launch("rms_norm", _written(out), _read(x), _read(weight), epsilon),
)
_register(
    "add_rms_norm(Tensor x, Tensor(a!) residual, Tensor weight, float epsilon) -> Tensor",
    _add_norm_output,
    lambda out, x, residual, weight, epsilon: launch(
        "add_rms_norm", _written(out), _written(residual), _read(x), _read(weight), epsilon
    ),
)
_register(
    "softmax(Tensor x, float temperature) -> Tensor",
    _softmax_output,
    lambda out, x, temperature: launch("softmax", _written(out), _read(x), temperature),
)
_register(
    "topk_softmax(Tensor logits, int k, bool renormalize) -> (Tensor, Tensor)",
    _topk_outputs,
    lambda outs, logits, k, renormalize: launch(
        "topk_softmax", _written(outs[0]), _written(outs[1]), _read(logits), renormalize
    ),
)
_register(
    "route_grouped(Tensor logits, Tensor bias, int k, int groups, int kept_groups, bool renormalize,"
    " float scale) -> (Tensor, Tensor)",
    _route_outputs,
    _route,
)
_register(
    "top_k(Tensor logits, int k, bool sorted) -> (Tensor, Tensor)",
    _top_k_outputs,
    lambda outs, logits, k, is_sorted: launch(
        "top_k", _written(outs[0]), _written(outs[1]), _read(logits), is_sorted
    ),
)
_register(
    "sample(Tensor logits, Tensor seeds, Tensor offsets, float temperature, int top_k, float top_p,"
    " float min_p) -> Tensor",
    _sample_output,
    _sample,
)
_register(
    "quantize_fp8(Tensor x) -> (Tensor, Tensor)",
    _quantize_outputs,
    lambda outs, x: launch("quantize_fp8", _written(outs[0]), _written(outs[1]), _read(x)),
)
_register(
    "transpose(Tensor x) -> Tensor",
    _transpose_output,
    lambda out, x: launch("transpose", out, _read(x)),
)
_register(
    "gather_rows(Tensor pool, Tensor indices) -> Tensor",
    _gather_output,
    lambda out, pool, indices: launch("gather_rows", out, _read(pool), _read(indices)),
)
_register(
    "scatter_rows(Tensor(a!) pool, Tensor indices, Tensor rows) -> ()",
    _check_scatter,
    lambda _, pool, indices, rows: launch("scatter_rows", _written(pool), _read(rows), _read(indices)),
)
