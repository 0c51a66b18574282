"""The stand-ins that a formula computes with while it is traced."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

HERE = str(Path(__file__).parent)


@dataclass(frozen=True)
class Line:
    file: str
    number: int


def users_line() -> Line:
    """The innermost line that is neither in this folder nor in PyTorch."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_back is not None:
        is_pytorchs = frame.f_globals.get("__name__", "").partition(".")[0] == "torch"
        if not frame.f_code.co_filename.startswith(HERE) and not is_pytorchs:
            break
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame is not None else Line("", 1)


def mistake(message: str, line: Line | None = None) -> TypeError:
    line = line or users_line()
    return TypeError(f"warpwise: {line.file}:{line.number}: {message}")


@dataclass
class Block:
    """The steps of a formula, or of the operation of one of its reductions."""

    steps: list[Value] = field(default_factory=list)
    outer: Block | None = None


current_block: ContextVar[Block | None] = ContextVar("current_block", default=None)


def _refusing(message: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **named: object) -> NoReturn:
        raise mistake(message)

    return refuse


def _forward(operation: str) -> Callable[..., Value]:
    return lambda *operands: apply(operation, *operands)


def _reflected(operation: str) -> Callable[[Value, Operand], Value]:
    return lambda second, first: apply(operation, first, second)


class Value:
    """One step of a formula: a number that the whole row shares, or a value for each column."""

    def __init__(
        self, operation: str, *operands: Value, detail: Any = None, has_columns: bool = False
    ) -> None:
        block = current_block.get()
        if block is None or not all(each._is_visible_in(block) for each in operands):
            raise mistake("a formula's values can be used only inside the function that computed them")
        self.operation, self.operands, self.detail = operation, operands, detail
        self.has_columns = has_columns
        self.line = users_line()
        self.block = block
        block.steps.append(self)

    def _is_visible_in(self, block: Block | None) -> bool:
        return block is not None and (self.block is block or self._is_visible_in(block.outer))

    __add__, __radd__ = _forward("+"), _reflected("+")
    __sub__, __rsub__ = _forward("-"), _reflected("-")
    __mul__, __rmul__ = _forward("*"), _reflected("*")
    __truediv__, __rtruediv__ = _forward("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _forward("//"), _reflected("//")
    __mod__, __rmod__ = _forward("%"), _reflected("%")
    __and__, __rand__ = _forward("&"), _reflected("&")
    __or__, __ror__ = _forward("|"), _reflected("|")
    __xor__, __rxor__ = _forward("^"), _reflected("^")
    __lshift__, __rlshift__ = _forward("<<"), _reflected("<<")
    __rshift__, __rrshift__ = _forward(">>"), _reflected(">>")
    __lt__, __le__, __gt__, __ge__ = _forward("<"), _forward("<="), _forward(">"), _forward(">=")
    __eq__, __ne__ = _forward("=="), _forward("!=")  # type: ignore[assignment]
    __neg__, __invert__, __abs__ = _forward("negative"), _forward("~"), _forward("abs")
    __round__, __floor__, __ceil__ = _forward("round"), _forward("floor"), _forward("ceil")
    __rpow__ = _reflected("pow")
    __hash__ = object.__hash__
    # NumPy's numbers then leave arithmetic with a Value to the Value.
    __array_ufunc__ = None

    def __pos__(self) -> Value:
        return self

    def __pow__(self, exponent: Operand) -> Value:
        if isinstance(exponent, int) and 1 <= exponent <= 4:
            return self if exponent == 1 else self ** (exponent - 1) * self
        if isinstance(exponent, float) and abs(exponent) == 0.5:
            return apply("sqrt" if exponent > 0 else "rsqrt", self)
        return apply("pow", self, exponent)

    __bool__ = _refusing(
        "this value is known only when the kernel runs, so `if`, `while`, `and`, `or`, `not`, `min` and "
        "`max` cannot take it. Write where(condition, a, b), minimum(a, b) or maximum(a, b), "
        "and join conditions with &, | and ~"
    )
    __float__ = __int__ = __index__ = __trunc__ = _refusing(
        "this value is known only when the kernel runs, so Python cannot take it as a number. "
        "Write exp(x), to_int(x) or another function of warpwise.torch, and give a loop a constant length"
    )
    __iter__ = __len__ = __getitem__ = __setitem__ = _refusing(
        "a row's values are spread over many threads, so they cannot be indexed or looped over. "
        "Write a reduction such as row.sum(x), or choose columns with where(row.columns() < n, a, b)"
    )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise mistake(
            f"a formula's values have no `.{name}`. Write a function of warpwise.torch, such as exp(x), "
            "or a reduction, such as row.mean(x). Loads give floats, and stores convert them"
        )

    @classmethod
    def __torch_function__(cls, function: Any, *_: object, **named: object) -> NoReturn:
        raise mistake(
            f"PyTorch's {getattr(function, '__name__', 'function')} cannot take a formula's values. "
            "Write a function of warpwise.torch, such as exp(x), or a reduction, such as row.mean(x)"
        )


Operand: TypeAlias = Value | float


def as_value(operand: object) -> Value:
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, int) and not -(2**63) < operand < 2**63:
        raise mistake(f"{operand} is too large for an int64")
    if isinstance(operand, int | float):
        return Value("constant", detail=operand)
    if hasattr(operand, "explain_misuse"):
        operand.explain_misuse()
    raise mistake(
        f"a formula computes with numbers and with what `row` loads, but this is a {type(operand).__name__}. "
        "A tensor must be one of the formula's parameters"
    )


def apply(operation: str, *operands: object) -> Value:
    """An operation of `operations.py`, on each column if an operand has columns."""
    values = [as_value(each) for each in operands]
    return Value(operation, *values, has_columns=any(each.has_columns for each in values))
