"""`row_kernel`: from a Python function to an operator."""

import hashlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import torch

from ..._build import Library
from .._binding import TensorUse, define, registry
from .._variants import FLOAT_TYPES, FP8_TYPES
from .row import Operation, Row, TensorParameter
from .source import Trace, source_of
from .values import Block, Line, Value, current_block, mistake

NAMESPACE = "warpwise_formulas"
MOST_TENSORS = 16
MOST_STEPS = 2000
MOST_REDUCTIONS = 32
INTEGER_TYPES = {name: f"std::{name}_t" for name in ("int8", "uint8", "int16", "int32", "int64")}
CPP_TYPES = {**FLOAT_TYPES, **FP8_TYPES, **INTEGER_TYPES, "bool": "bool"}


@dataclass
class Formula:
    trace: Trace
    pinned_types: dict[str, str]

    def library(self, types: Sequence[str], architecture: int) -> Library:
        title = f"{self.trace.name}<{', '.join(types)}>"
        return Library(title, source_of(self.trace, types), architecture)

    def usual_library(self, element: str, architecture: int) -> Library:
        """For tensors that all have one type, apart from those whose type is pinned."""
        types = [CPP_TYPES.get(self.pinned_types.get(each.name, ""), element) for each in self.trace.tensors]
        return self.library(types, architecture)


# By the names of their operators.
formulas: dict[str, Formula] = {}


def _kind_of(parameter: inspect.Parameter, line: Line) -> str:
    annotation = parameter.annotation
    name = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise mistake(f"a formula names each of its parameters, so it cannot take *{parameter.name}", line)
    if name in ("float", "int", "bool"):
        return name
    if parameter.default is not parameter.empty or (
        annotation is not parameter.empty and not name.endswith("Tensor")
    ):
        raise mistake(
            f"{parameter.name} must be a tensor with no default, or be declared as a float, an int or "
            "a bool. For other choices, write a function that makes a row_kernel for each",
            line,
        )
    return "Tensor"


def _trace(function: Callable[..., Any], parameters: Sequence[inspect.Parameter], line: Line) -> Trace:
    kinds = [_kind_of(each, line) for each in parameters]
    declared = [
        TensorParameter(each.name, place) if kind == "Tensor" else kind
        for place, (each, kind) in enumerate(zip(parameters, kinds, strict=True))
    ]
    block = Block()
    before = current_block.set(block)
    try:
        given = {
            parameter.name: Value("parameter", detail=place) if isinstance(each, str) else each
            for place, (parameter, each) in enumerate(zip(parameters, declared, strict=True))
        }
        by_place = [given.pop(each.name) for each in parameters if each.kind != each.KEYWORD_ONLY]
        if function(Row(), *by_place, **given) is not None:
            raise mistake(
                "a formula returns nothing. Give it a tensor for the result, and write row.store(out, x)",
                line,
            )
    finally:
        current_block.reset(before)
    return Trace(
        re.sub(r"\W", "", function.__name__, flags=re.ASCII).lstrip("_0123456789") or "row",
        line,
        declared,
        block,
    )


def _check(trace: Trace) -> None:
    uses = {each.use for each in trace.tensors}
    reductions = sum(each.operation == "reduction" and not each.has_columns for each in trace.block.steps)
    for holds, otherwise in (
        (any(each.is_written for each in trace.tensors), "stores nothing. Write row.store(out, x)"),
        (
            "rows" in uses or "quantized" in uses or {"indexed", "numbers"} <= uses,
            "has no tensor that gives its shape. Load or store one by rows",
        ),
        (len(trace.tensors) <= MOST_TENSORS, f"uses more than {MOST_TENSORS} tensors"),
        (
            len(trace.block.steps) <= MOST_STEPS,
            f"has more than {MOST_STEPS:,} steps, which would take too long to compile",
        ),
        (reductions <= MOST_REDUCTIONS, f"makes more than {MOST_REDUCTIONS} reductions"),
    ):
        if not holds:
            raise mistake(f"{trace.name} {otherwise}", trace.line)


def _pinned_types(trace: Trace, types: Mapping[str, torch.dtype]) -> dict[str, str]:
    pinned = {name: str(each).removeprefix("torch.") for name, each in types.items()}
    for name, each in pinned.items():
        if name not in (tensor.name for tensor in trace.tensors):
            raise mistake(f"types names {name!r}, which is no tensor that {trace.name} uses", trace.line)
        if each not in CPP_TYPES:
            raise mistake(
                f"types gives {name} the type {each}; a formula takes {', '.join(CPP_TYPES)}", trace.line
            )
    return pinned


def _schema(trace: Trace, parameters: Sequence[inspect.Parameter]) -> str:
    words = []
    for parameter, declared in zip(parameters, trace.parameters, strict=True):
        if isinstance(declared, str):
            convert = {"float": float, "int": int, "bool": bool}[declared]
            default = "" if parameter.default is parameter.empty else f"={convert(parameter.default)}"
            word = f"{declared} {parameter.name}{default}"
        else:
            word = f"Tensor{f'(a{declared.place}!)' if declared.is_written else ''} {parameter.name}"
        words += ["*", word] if parameter.kind == parameter.KEYWORD_ONLY and "*" not in words else [word]
    return f"({', '.join(words)}) -> ()"


def _outline(block: Block, numbers: dict[Value, int]) -> list[object]:
    """All that the kernels depend on, apart from types and from the folder of the formula's file."""

    def plain(detail: object) -> object:
        if isinstance(detail, Operation):
            return _outline(detail.block, numbers), [numbers[each] for each in detail.results]
        return [plain(each) for each in detail] if isinstance(detail, tuple) else detail

    steps: list[object] = []
    for each in block.steps:
        numbers[each] = len(numbers)
        operands = [numbers[operand] for operand in each.operands]
        steps.append(
            (each.operation, operands, plain(each.detail), Path(each.line.file).name, each.line.number)
        )
    return steps


def _register(function: Callable[..., Any], types: Mapping[str, torch.dtype]) -> Any:
    line = Line(function.__code__.co_filename, function.__code__.co_firstlineno)
    parameters = list(inspect.signature(function).parameters.values())[1:]
    trace = _trace(function, parameters, line)
    _check(trace)
    formula, schema = Formula(trace, _pinned_types(trace, types)), _schema(trace, parameters)
    # Another formula of the same name gets another operator, so torch.compile's caches never mix them up.
    digest = hashlib.sha256(repr((schema, formula.pinned_types, _outline(trace.block, {}))).encode())
    name = f"{trace.name}_{digest.hexdigest()[:12]}"
    if name not in formulas:
        uses = {
            each.name: TensorUse(
                each.use, each.is_written, each.group_size, formula.pinned_types.get(each.name, "any")
            )
            for each in trace.tensors
        }
        define(NAMESPACE, name, "", schema, uses=uses)
        formulas[name], registry.formulas[name] = formula, formula.library
    return getattr(getattr(torch.ops, NAMESPACE), name).default


@overload
def row_kernel(function: Callable[..., Any], /) -> Any: ...
@overload
def row_kernel(*, types: Mapping[str, torch.dtype]) -> Callable[[Callable[..., Any]], Any]: ...
def row_kernel(
    function: Callable[..., Any] | None = None, /, *, types: Mapping[str, torch.dtype] | None = None
) -> Any:
    """Makes an operator of a function that says what happens to one row.

    The function takes `row` first, and the operator takes the function's other parameters. Those are
    tensors, unless they are declared as float, int or bool. `types` pins the types of some tensors, which a
    build ahead of time needs for those that differ from the input's.
    """
    if function is None:
        return lambda later: _register(later, types or {})
    return _register(function, types or {})
