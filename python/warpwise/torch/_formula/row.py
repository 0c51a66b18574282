"""The `row` and the tensors that a formula is called with while it is traced."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from .._quantized import GROUP_SIZE
from .values import Block, Operand, Value, apply, as_value, current_block, mistake

USES_IN_WORDS = {
    "rows": "by rows",
    "groups": "by groups",
    "indexed": "by rows that an index names",
    "numbers": "by [row.index()]",
    "table": "by [index]",
    "quantized": "for quantised values",
    "tiles": "for the scales of store_block_scaled",
    "packed": "for packed scales",
}
# For each format: how many values an element holds, and how many share a scale.
BLOCK_FORMATS = {"nvfp4": (2, 16), "mxfp4": (2, 32), "mxfp8": (1, 32)}
GROUP_SIZES = (8, 16, 32, 64, 128)
# So many of DeepGEMM's packed scales share an int32.
SCALES_IN_WORD = 4
MOST_IN_TUPLE = 4


@dataclass(eq=False)
class TensorParameter:
    """It learns from the formula how it is used."""

    name: str
    place: int
    use: str = "none"
    group_size: int = 0
    is_read: bool = False
    is_written: bool = False

    def note(self, use: str, *, writes: bool, group_size: int = 0) -> TensorParameter:
        _require_whole_row(f"an access to {self.name}")
        if self.use != "none" and (self.use, self.group_size) != (use, group_size):
            raise mistake(
                f"{self.name} is already used {USES_IN_WORDS[self.use]}. Pass it twice to use it in two ways"
            )
        if self.is_written:
            raise mistake(
                f"{self.name} has been stored already. Store it once, and use the values that store returns"
            )
        if writes and self.is_read and use != "rows":
            raise mistake(
                f"{self.name} is loaded by many threads, so it cannot be stored too. Store to another tensor"
            )
        self.use, self.group_size = use, group_size
        self.is_read, self.is_written = self.is_read or not writes, writes
        return self

    def __getitem__(self, index: Operand) -> Value:
        """One element, with the tensor taken as flat. An index outside it gives 0."""
        position = as_value(index)
        self.note("numbers" if position.operation == "index" else "table", writes=False)
        return Value("element", position, detail=self, has_columns=position.has_columns)

    def __setitem__(self, index: Operand, number: Operand) -> None:
        value = as_value(number)
        if as_value(index).operation != "index" or value.has_columns:
            raise mistake(
                f"this stores one number for each row, as in {self.name}[row.index()] = row.max(x). "
                f"For a row's values, write row.store({self.name}, x) or row.store_at({self.name}, index, x)"
            )
        Value("store_number", value, detail=self.note("numbers", writes=True))

    def explain_misuse(self, *_: object) -> NoReturn:
        raise mistake(
            f"{self.name} is a tensor, so write row.load({self.name}) for its values. "
            f"If it is meant to be a number, declare it as `{self.name}: float`"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = explain_misuse
    __pow__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __iter__ = __len__ = explain_misuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise mistake(
            f"a formula cannot use {self.name}.{name}. Write row.load({self.name}), "
            "or row.size() for its length"
        )


@dataclass
class Operation:
    """The traced operation of a reduction, from two summaries to one."""

    block: Block
    results: tuple[Value, ...]


def _require_whole_row(what: str) -> None:
    if (block := current_block.get()) is not None and block.outer is not None:
        raise mistake(
            "the operation of a reduction computes with its arguments and with numbers, "
            f"so {what} cannot be in it"
        )


def _tensor(given: object) -> TensorParameter:
    if not isinstance(given, TensorParameter):
        raise mistake("the first argument of a load or a store must be one of the formula's tensors")
    return given


def _group_size(groups: int | None) -> int:
    if groups is not None and (isinstance(groups, Value) or groups not in GROUP_SIZES):
        raise mistake("groups is the number of columns in a group: a constant power of two from 8 to 128")
    return groups or 0


def _row_number(index: Operand) -> Value:
    if (value := as_value(index)).has_columns:
        raise mistake("the index of a row is one number, such as slots[row.index()]")
    return value


def _in_columns(operand: Operand) -> Value:
    value = as_value(operand)
    return value if value.has_columns else Value("spread", value, has_columns=True)


def _trace_operation(function: Callable[..., Any], count: int, takes_tuples: bool) -> Operation:
    block = Block(outer=current_block.get())
    before = current_block.set(block)
    try:
        a, b = (tuple(Value("summary", detail=(side, i)) for i in range(count)) for side in "ab")
        returned = function(a, b) if takes_tuples else (function(a[0], b[0]),)
        if not isinstance(returned, tuple) or len(returned) != count:
            raise mistake(f"the operation must return a tuple of {count} numbers")
        results = tuple(as_value(each) for each in returned)
        if any(each.has_columns for each in (*block.steps, *results)):
            raise mistake(
                "the operation of a reduction cannot use a row's values, other than through its arguments"
            )
        return Operation(block, results)
    finally:
        current_block.reset(before)


class Row:
    """What happens to one row. Every tensor's rows are its last dimension."""

    def index(self) -> Value:
        """The row's number."""
        return Value("index")

    def size(self) -> Value:
        """How many columns it has."""
        return Value("size")

    def columns(self) -> Value:
        """Each value's column."""
        return Value("columns", has_columns=True)

    def load(self, tensor: TensorParameter, groups: int | None = None) -> Value:
        """This row of the tensor. With `groups`, the tensor has one element for every so many columns."""
        size = _group_size(groups)
        _tensor(tensor).note("groups" if size else "rows", writes=False, group_size=size)
        return Value("load", detail=tensor, has_columns=True)

    def load_at(self, tensor: TensorParameter, index: Operand) -> Value:
        """The tensor's row of that number, or zeros if it has none."""
        return Value(
            "load_at",
            _row_number(index),
            detail=_tensor(tensor).note("indexed", writes=False),
            has_columns=True,
        )

    def store(self, tensor: TensorParameter, values: Operand, groups: int | None = None) -> Value:
        """Converts and stores the values, and returns them as they were stored."""
        size = _group_size(groups)
        _tensor(tensor).note("groups" if size else "rows", writes=True, group_size=size)
        return Value("store", _in_columns(values), detail=tensor, has_columns=True)

    def store_at(self, tensor: TensorParameter, index: Operand, values: Operand) -> Value:
        """The same, to the tensor's row of that number. If it has none, nothing is stored."""
        _tensor(tensor).note("indexed", writes=True)
        return Value("store", _in_columns(values), _row_number(index), detail=tensor, has_columns=True)

    def store_quantized(
        self,
        tensor: TensorParameter,
        scales: TensorParameter,
        values: Operand,
        groups: int | None = GROUP_SIZE,
        *,
        packed: bool = False,
    ) -> None:
        """Stores fp8 as `quantize_fp8` does, with a scale for each group, or with None for the row.

        With `packed`, the scales are DeepGEMM's: those of "group_packed" or of "group_packed_batched".
        """
        if not isinstance(packed, bool):
            raise mistake("packed is a constant: True or False")
        if packed:
            self._store_packed(tensor, scales, values, groups)
            return
        scale = Value(
            "fp8_scale",
            self.max(apply("finite_magnitude", values), groups),
            detail=_tensor(tensor),
            has_columns=bool(groups),
        )
        self.store(tensor, values * (1 / scale))
        if groups:
            self.store(scales, scale, groups)
        else:
            _tensor(scales)[self.index()] = scale

    def store_block_scaled(
        self,
        tensor: TensorParameter,
        scales: TensorParameter,
        values: Operand,
        format: str,
        global_scale: TensorParameter | None = None,
    ) -> None:
        """Stores "nvfp4", "mxfp4" or "mxfp8", with scales in CUTLASS's tiles, as `quantize_fp4` does."""
        if not isinstance(format, str) or format not in BLOCK_FORMATS:
            raise mistake(f"the format is one of {', '.join(map(repr, BLOCK_FORMATS))}")
        if global_scale is not None and (format != "nvfp4" or not isinstance(global_scale, TensorParameter)):
            raise mistake("global_scale is one of the formula's tensors, and only nvfp4 takes it")
        in_element, block_size = BLOCK_FORMATS[format]
        tensors = (
            _tensor(tensor).note("quantized", writes=True, group_size=in_element),
            _tensor(scales).note("tiles", writes=True, group_size=block_size),
            None if global_scale is None else global_scale.note("table", writes=False),
        )
        Value("store_block_scaled", _in_columns(values), detail=(format, *tensors))

    def sum(self, values: Operand, groups: int | None = None) -> Value:
        """Of the row. With `groups`, each value gets that of its group, as with `max` and `min`."""
        return self._reduce("sum", values, groups)

    def max(self, values: Operand, groups: int | None = None) -> Value:
        return self._reduce("max", values, groups)

    def min(self, values: Operand, groups: int | None = None) -> Value:
        return self._reduce("min", values, groups)

    def mean(self, values: Operand) -> Value:
        if isinstance(values, Value) and values.operation == "*" and values.operands[0] is values.operands[1]:
            return self.mean_square(values.operands[0])
        return self._reduce("mean", values)

    def mean_square(self, values: Operand) -> Value:
        return self._reduce("mean_square", values)

    def log_sum_exp(self, values: Operand) -> Value:
        return self._reduce("log_sum_exp", values)

    def arg_max(self, values: Operand) -> tuple[Value, Value]:
        """The largest value, and the lowest column that has it."""
        return self._with_column("arg_max", values)

    def arg_min(self, values: Operand) -> tuple[Value, Value]:
        return self._with_column("arg_min", values)

    def reduce(
        self, values: Operand | tuple[Operand, ...], operation: Callable[..., Any], groups: int | None = None
    ) -> Any:
        """The operation is associative and commutative. It takes two numbers, or two tuples like `values`."""
        if not inspect.isroutine(operation):
            raise mistake("the operation of a reduction is a function, such as lambda a, b: a * b")
        _require_whole_row("another reduction")
        if not isinstance(values, tuple):
            return self._reduce("reduce", values, groups, _trace_operation(operation, 1, False))
        if groups or not 2 <= len(values) <= MOST_IN_TUPLE:
            raise mistake("a reduction of a tuple takes two to four values, and no groups")
        traced = _trace_operation(operation, len(values), True)
        whole = Value("reduction", *map(_in_columns, values), detail=("reduce", 0, traced))
        return tuple(Value("member", whole, detail=i) for i in range(len(values)))

    def _store_packed(
        self, tensor: TensorParameter, scales: TensorParameter, values: Operand, groups: int | None
    ) -> None:
        if _group_size(groups) != GROUP_SIZE:
            raise mistake(f"packed scales are for groups of {GROUP_SIZE}")
        tensors = (
            _tensor(tensor).note("quantized", writes=True, group_size=1),
            _tensor(scales).note("packed", writes=True, group_size=SCALES_IN_WORD * GROUP_SIZE),
        )
        Value("store_packed", _in_columns(values), detail=("packed scales", *tensors))

    def _reduce(
        self, name: str, values: Operand, groups: int | None = None, traced: Operation | None = None
    ) -> Value:
        _require_whole_row("another reduction")
        size = _group_size(groups)
        return Value("reduction", _in_columns(values), detail=(name, size, traced), has_columns=size != 0)

    def _with_column(self, name: str, values: Operand) -> tuple[Value, Value]:
        both = self._reduce(name, values)
        return Value("member", both, detail="value"), Value("member", both, detail="index")
