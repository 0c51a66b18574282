"""Runs an operator on the CPU as it behaves on a GPU, where it has more types and more forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from . import attention
from .calls import Call

HALVES = (torch.float16, torch.bfloat16)

# A GPU computes these in float, and keeps the statistics of 16-bit values as floats.
IN_FLOAT = {
    "aten::_log_softmax", "aten::_log_softmax_backward_data", "aten::_softmax",
    "aten::_softmax_backward_data", "aten::native_layer_norm", "aten::native_layer_norm_backward",
}  # fmt: skip

# These only move elements, so a GPU has them for fp8 and for every integer.
FOR_EVERY_TYPE = ("cat", "fill", "flip", "gather", "index", "masked_", "roll", "scatter", "where")


def widened(call: Call, wide_type_of: Callable[[torch.dtype], torch.dtype]) -> Any:
    """Computes with wider elements, and gives each result the type that it has on a GPU."""
    wide = {id(each): each.to(wide_type_of(each.dtype)) for each in call.tensors}
    given = tree_map(lambda value: wide.get(id(value), value), call.given)
    if "half_to_float" in given:
        given["half_to_float"] = False
    if "input_dtype" in given:
        given["input_dtype"] = wide_type_of(given["input_dtype"])
    result = Call(
        call.operator,
        [given[name] for name in given if name not in call.kwargs],
        {name: given[name] for name in call.kwargs},
    ).run()
    originals = {}
    for each in call.written():
        originals[id(wide[id(each)])] = each.resize_(wide[id(each)].shape).copy_(wide[id(each)])
    if all(id(each) in originals for each in tree_leaves(result) if each is not None):
        return tree_map(lambda value: originals.get(id(value)), result)
    types = iter(tree_leaves(call.on_meta()[0].run()))

    def narrow(value: Any) -> Any:
        like = next(types)
        return value.to(like.dtype) if isinstance(value, torch.Tensor) and like is not None else value

    return tree_map(narrow, result)


def float_for_halves(element: torch.dtype) -> torch.dtype:
    return torch.float32 if element in HALVES else element


def widest(element: torch.dtype) -> torch.dtype:
    if element.is_floating_point:
        return torch.float32 if element.itemsize < 4 else element
    return torch.int64 if element in (torch.uint16, torch.uint32) else element


def delivered(call: Call, result: torch.Tensor) -> Any:
    out = call.given.get("out")
    return result if out is None else out.resize_(result.shape).copy_(result)


def product_of_another_type(call: Call) -> Any:
    """mm, bmm, addmm and baddbmm, with an `out_dtype`."""
    matrices = (each.float() for each in call.args if isinstance(each, torch.Tensor))
    scales = {name: call.given[name] for name in ("alpha", "beta") if name in call.given}
    return delivered(call, call.operator.overloadpacket(*matrices, **scales).to(call.given["out_dtype"]))


def scaled(matrix: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """There is one scale for the matrix, or one for each row, column or block of 128."""
    if scales.dtype != torch.float32:
        raise NotImplementedError(f"scales of {scales.dtype} are not simulated")
    for axis, count in enumerate(scales.shape if scales.dim() == 2 else ()):
        if count not in (1, matrix.size(axis)):
            scales = scales.repeat_interleave(128, axis).narrow(axis, 0, matrix.size(axis))
    return matrix.float() * scales


def scaled_product(call: Call) -> Any:
    # It checks the layouts and the types as a GPU would.
    element = call.on_meta()[0].run().dtype
    given = call.given
    result = scaled(given["self"], given["scale_a"]) @ scaled(given["mat2"], given["scale_b"])
    if given.get("bias") is not None:
        result += given["bias"]
    if element.itemsize == 1:
        scale, limit = given.get("scale_result"), torch.finfo(element).max
        result = (result if scale is None else result * scale).clamp(-limit, limit)
    return delivered(call, result.to(element))


def histogram(call: Call) -> Any:
    values, *rest = call.args
    return delivered(call, torch.histc(values.double(), *rest).to(values.dtype))


FORMS: dict[str, Callable[[Call], Any]] = {
    "aten::_scaled_mm": scaled_product,
    "aten::histc": histogram,
    **attention.FORMS,
}


def decomposed(call: Call) -> Any:
    """Some operators have only a GPU's kernel, but torch.compile knows them in terms of others."""
    from torch._decomp import decomposition_table

    function = decomposition_table.get(call.operator)
    if function is None:
        raise NotImplementedError("it has no version for the CPU")
    return function(*call.args, **call.kwargs)


def run(call: Call) -> Any:
    """Raises NotImplementedError for what cannot be computed."""
    if call.name in FORMS:
        return FORMS[call.name](call)
    if call.name.endswith("mm") and call.operator._overloadname.startswith("dtype"):
        return product_of_another_type(call)
    has_halves = any(getattr(each, "dtype", each) in HALVES for each in call.values)
    if call.name in IN_FLOAT and has_halves:
        return widened(call, float_for_halves)
    try:
        return call.run()
    except NotImplementedError as error:
        if "not implemented for '" not in str(error):
            return decomposed(call)
        moves = call.name.removeprefix("aten::").lstrip("_").startswith(FOR_EVERY_TYPE)
        if not moves and ("linalg" in call.name or not has_halves):
            raise
        return widened(call, widest if moves else float_for_halves)
