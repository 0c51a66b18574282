"""Writes a traced formula as C++, for tensors of given types."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._variants import FLOAT_TYPES, FP8_TYPES
from .operations import Number, compute
from .row import Operation, TensorParameter
from .values import Block, Line, Value, mistake

NUMBER_TYPES = {"float": "float", "int": "std::int64_t", "bool": "bool"}
MEMBERS = ("first", "second", "third", "fourth")
ELEMENT_BYTES = {
    "float": 4,
    "__half": 2,
    "__nv_bfloat16": 2,
    "std::int16_t": 2,
    "std::int32_t": 4,
    "std::int64_t": 8,
}
BYTE_TYPES = {"quantized": "e2m1x2", "tiles": "ue8m0"}
LARGEST_FLOAT = 3.4028235677973362e38


@dataclass
class Trace:
    name: str
    line: Line
    # For each parameter after `row`: a tensor, or the kind of a number.
    parameters: list[TensorParameter | str]
    block: Block

    @property
    def tensors(self) -> list[TensorParameter]:
        """Those that the formula uses."""
        return [each for each in self.parameters if isinstance(each, TensorParameter) and each.use != "none"]


def literal(number: float) -> Number:
    if isinstance(number, bool):
        return Number(str(number).lower(), "bool")
    if isinstance(number, int):
        return Number(str(number) if abs(number) < 2**31 else f"std::int64_t{{{number}}}", "int")
    if math.isnan(number) or abs(number) > LARGEST_FLOAT:
        return Number("NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY", "float")
    return Number(f"{struct.unpack('f', struct.pack('f', number))[0]!r}F", "float")


def line_directive(line: Line) -> str:
    """It makes the checker's findings name the line of Python."""
    file = "".join(each if each.isprintable() else " " for each in line.file)
    return '#line {} "{}"'.format(line.number, file.replace("\\", "\\\\").replace('"', '\\"'))


def is_reduction_of_row(step: Value) -> bool:
    return step.operation == "reduction" and not step.has_columns


class Writer:
    def __init__(self, trace: Trace, types: Mapping[TensorParameter, str]) -> None:
        self.trace, self.types = trace, types
        self.numbers: dict[Value, Number] = {}
        self.ahead: dict[Value, str] = {}
        self.lines: list[str] = []
        # The values that came from 16-bit floats, and the names of those.
        self.narrow: dict[Value, str] = {}
        self.name_count = 0
        # What the launcher checks beside the shape.
        self.requirements: list[str] = []

    def element(self, tensor: TensorParameter) -> str:
        """A bool of PyTorch is a byte, and so are its fp4 and ue8m0 here."""
        if tensor.use in BYTE_TYPES and self.types[tensor] == "std::uint8_t":
            return BYTE_TYPES[tensor.use]
        return "std::uint8_t" if self.types[tensor] == "bool" else self.types[tensor]

    def kind(self, tensor: TensorParameter) -> str:
        name = self.types[tensor]
        return "bool" if name == "bool" else "int" if "int" in name else "float"

    def body(self) -> str:
        """The reductions of the whole row cut a formula into stages."""
        stages: list[list[Value]] = [[]]
        for step in self.trace.block.steps:
            stages[-1].append(step)
            if is_reduction_of_row(step):
                stages.append([])
        for stage, following in zip(stages, [*stages[1:], []], strict=True):
            for step in stage:
                if step.operation == "store" or is_reduction_of_row(step):
                    self.start_loads(following)
                self.add(step)
            self.widen_again()
        return "\n".join(self.lines)

    def start_loads(self, later: Sequence[Value]) -> None:
        """A stage's loads start before the reduction that precedes it, which hides their latency."""
        for step in later:
            if step.operation == "load" and step.detail.use == "rows" and step not in self.ahead:
                self.ahead[step] = self.name_for(step, f"row.load_ahead(p{step.detail.place})")

    def widen_again(self) -> None:
        """So that only the 16-bit values, which take half the registers, wait through a reduction."""
        for step, raw in self.narrow.items():
            self.numbers[step] = Number(self.name_for(step, f"convert<float>(opaque({raw}))"), "float")

    def name_for(self, step: Value, code: str) -> str:
        self.name_count += 1
        self.emit(step.line, f"const auto v{self.name_count} = {code};")
        return f"v{self.name_count}"

    def emit(self, line: Line, statement: str) -> None:
        self.lines += [line_directive(line), f"    {statement}"]

    def add(self, step: Value) -> None:
        operands = [self.numbers[each] for each in step.operands]
        write = getattr(self, f"write_{step.operation}", self.write_computation)
        if (result := write(step, *operands)) is not None:
            self.numbers[step] = Number(self.name_for(step, result.code), result.kind)

    def on_each(self, step: Value, operands: Sequence[Number], expression: Any) -> Number:
        """`expression` takes single numbers, and is applied to each column if the step has columns."""
        if not step.has_columns:
            return Number(*expression(operands))
        names = [Number(f"x{i}", each.kind) for i, each in enumerate(operands)]
        result = expression(names)
        parameters, arguments = (
            ", ".join(f"auto {each.code}" for each in names),
            ", ".join(each.code for each in operands),
        )
        return Number(f"map([&]({parameters}) {{ return {result.code}; }}, {arguments})", result.kind)

    def write_computation(self, step: Value, *operands: Number) -> Number:
        if step.operation == "/" and step.has_columns and not step.operands[1].has_columns:
            # As in C++ formulas and in PyTorch, it multiplies by the reciprocal.
            return Number(f"convert<float>({operands[0].code}) / {operands[1].as_kind('float')}", "float")
        if step.operation == "+":
            for term, other in zip(step.operands, operands[::-1], strict=True):
                if term.operation == "*" and self.numbers[term].kind == "float":
                    factors = [self.numbers[each] for each in term.operands]
                    return self.on_each(step, [*factors, other], lambda numbers: compute("fma", numbers))
        try:
            return self.on_each(step, operands, lambda numbers: compute(step.operation, numbers))
        except TypeError as error:
            raise mistake(str(error), step.line) from None

    def write_constant(self, step: Value) -> Number:
        return literal(step.detail)

    def write_parameter(self, step: Value) -> Number:
        return Number(f"p{step.detail}", str(self.trace.parameters[step.detail]))

    def write_index(self, _: Value) -> Number:
        return Number("row.index()", "int")

    def write_size(self, _: Value) -> Number:
        return Number("row.size()", "int")

    def write_columns(self, _: Value) -> Number:
        return Number("row.columns()", "int")

    def write_spread(self, _: Value, number: Number) -> Number:
        return Number(f"in_every_column(row, {number.code})", number.kind)

    def as_loaded(self, tensor: TensorParameter, raw: str) -> Number:
        kind = self.kind(tensor)
        if kind == "bool":
            return Number(f"({raw} != 0)", kind)
        wide = (
            "float" if kind == "float" else "std::int64_t" if self.types[tensor] == "std::int64_t" else "int"
        )
        return Number(f"convert<{wide}>({raw})", kind)

    def as_row(self, step: Value, code: str) -> Number:
        raw = self.name_for(step, code)
        if self.types[step.detail] in (FLOAT_TYPES["bfloat16"], FLOAT_TYPES["float16"]):
            self.narrow[step] = raw
        return self.as_loaded(step.detail, raw)

    def write_load(self, step: Value) -> Number:
        tensor = step.detail
        if tensor.use == "groups":
            return Number(f"row.load(p{tensor.place}, groups_of<{tensor.group_size}>)", "float")
        return self.as_row(
            step, f"{self.ahead[step]}()" if step in self.ahead else f"row.load_raw(p{tensor.place})"
        )

    def write_load_at(self, step: Value, index: Number) -> Number:
        tensor = step.detail
        return self.as_row(
            step, f"row.load_raw_at(p{tensor.place}, {self.integer(step.operands[0], index, step)})"
        )

    def write_element(self, step: Value, index: Number) -> Number:
        self.integer(step.operands[0], index, step)
        tensor = step.detail
        return self.on_each(
            step,
            [index],
            lambda at: self.as_loaded(tensor, f"element_or_zero(p{tensor.place}, {at[0].code})"),
        )

    def integer(self, value: Value, number: Number, step: Value) -> str:
        if number.kind == "int":
            return number.code
        if isinstance(source := value.detail, TensorParameter):
            raise mistake(f"{source.name} is used as an index, so it must be a tensor of integers", step.line)
        raise mistake("an index must be an integer. Write to_int(x)", step.line)

    def as_stored(self, tensor: TensorParameter, number: Number) -> str:
        is_truth = self.kind(tensor) == "bool" and number.kind != "bool"
        return f"convert<{self.element(tensor)}>({f'{number.code} != 0' if is_truth else number.code})"

    def write_store(self, step: Value, values: Number, index: Number | None = None) -> Number:
        tensor, stored = step.detail, self.as_stored(step.detail, values)
        if index is not None:
            return self.as_row(
                step,
                f"row.store_at(p{tensor.place}, {self.integer(step.operands[1], index, step)}, {stored})",
            )
        if tensor.use == "rows":
            return self.as_row(step, f"row.store(p{tensor.place}, {stored})")
        self.emit(
            step.line,
            f"row.store(p{tensor.place}, convert<float>({stored}), groups_of<{tensor.group_size}>);",
        )
        return self.as_loaded(tensor, stored)

    def write_store_number(self, step: Value, number: Number) -> None:
        place = f"p{step.detail.place}.row(row.index())"
        self.emit(
            step.line,
            f"store_if(row.elect(), {place}, {self.as_stored(step.detail, number)}, space::global);",
        )

    def write_fp8_scale(self, step: Value, magnitude: Number) -> Number:
        if (fp8 := self.types[step.detail]) not in FP8_TYPES.values():
            raise mistake(
                f"store_quantized writes fp8, so {step.detail.name} must be float8_e4m3fn or float8_e5m2",
                step.line,
            )
        return self.on_each(
            step, [magnitude], lambda most: Number(f"fp8_scale<{fp8}>({most[0].code})", "float")
        )

    def require_type(self, step: Value, tensor: TensorParameter, allowed: Mapping[str, str]) -> None:
        if self.types[tensor] not in allowed.values():
            raise mistake(f"for {step.detail[0]}, {tensor.name} must be {' or '.join(allowed)}", step.line)

    def write_store_block_scaled(self, step: Value, values: Number) -> None:
        form, out, scales, global_scale = step.detail
        as_bytes = {"uint8": "std::uint8_t"}
        self.require_type(step, out, FP8_TYPES if form == "mxfp8" else as_bytes)
        self.require_type(step, scales, {"float8_e4m3fn": "__nv_fp8_e4m3"} if form == "nvfp4" else as_bytes)
        members = [f"p{scales.place}"]
        if global_scale is not None:
            self.require_type(step, global_scale, {"float32": "float"})
            members.append(f"p{global_scale.place}.data")
            self.requirements.append(
                f'require_that(p{global_scale.place}.rows == 1, "the global scale is not one number")'
            )
        given = f"{'nvfp4' if form == 'nvfp4' else 'mx'}_scales{{{', '.join(members)}}}"
        self.store_with_scales(step, out, given, values)
        # With an odd length, the halved columns alone would pass.
        self.requirements.append(
            f'require_that(value_columns(p{out.place}) == columns, "a row of fp4 has an odd length")'
        )

    def write_store_packed(self, step: Value, values: Number) -> None:
        _, out, scales = step.detail
        self.require_type(step, out, FP8_TYPES)
        self.require_type(step, scales, {"int32": "std::int32_t"})
        self.store_with_scales(step, out, f"packed_group_scales{{p{scales.place}}}", values)

    def store_with_scales(self, step: Value, out: TensorParameter, scales: str, values: Number) -> None:
        self.requirements.append(f"validate({scales}, p{out.place})")
        self.emit(step.line, f"row.store_quantized(p{out.place}, {scales}, convert<float>({values.code}));")

    def write_reduction(self, step: Value, *operands: Number) -> Number:
        name, group_size, operation = step.detail
        values = ", ".join(f"convert<float>({each.code})" for each in operands)
        arguments = [values if len(operands) == 1 else f"tuple{{{values}}}"]
        arguments += [self.function_for(operation)] if operation else []
        arguments += [f"groups_of<{group_size}>"] if group_size else []
        return Number(f"row.{name}({', '.join(arguments)})", "float")

    def function_for(self, operation: Operation) -> str:
        outer_lines, self.lines = self.lines, []
        name = f"operation{self.name_count}"
        for step in operation.block.steps:
            self.add(step)
        results = [self.numbers[each].as_kind("float") for each in operation.results]
        summary = "float" if len(results) == 1 else f"tuple<{', '.join(['float'] * len(results))}>"
        inner_lines, self.lines = self.lines, outer_lines
        self.lines += [f"    const auto {name} = [&]({summary} a, {summary} b) {{", *inner_lines]
        self.lines.append(f"    return {summary}{{{', '.join(results)}}}; }};")
        return name

    def write_summary(self, step: Value) -> Number:
        side, place = step.detail
        return Number(f"member<{place}>({side})", "float")

    def write_member(self, step: Value, whole: Number) -> Number:
        member = MEMBERS[step.detail] if isinstance(step.detail, int) else step.detail
        return Number(f"{whole.code}.{member}", "int" if member == "index" else "float")

    def declaration(self, place: int, parameter: TensorParameter | str) -> str:
        if isinstance(parameter, str):
            return f"{NUMBER_TYPES[parameter]} p{place}"
        if parameter.use == "none":
            return f"bool p{place}"
        matrix = "head_matrix" if parameter.use in ("rows", "groups", "indexed") else "matrix"
        return f"{matrix}<{'' if parameter.is_written else 'const '}{self.element(parameter)}> p{place}"

    def declaring(self, tensor: TensorParameter) -> str:
        """A tensor may be another one in place only if it is not loaded after a store."""
        if tensor.use not in ("rows", "indexed"):
            return "with_indexed" if tensor.use == "quantized" else "beside"
        steps = self.trace.block.steps
        stores = (i for i, each in enumerate(steps) if each.operation == "store")
        is_loaded_late = any(
            each.operation == "load" and each.detail is tensor for each in steps[next(stores, len(steps)) :]
        )
        return "with_indexed" if tensor.use == "indexed" or is_loaded_late else "with"

    def shape(self) -> str:
        """The first tensor that is loaded and those that are stored decide how many columns move at once.
        Weights of a wider type do not."""
        in_rows = [each for each in self.trace.tensors if each.use in ("rows", "indexed")]
        first = [each.detail for each in self.trace.block.steps if each.operation in ("load", "load_at")][:1]
        deciding = [each for each in in_rows if each.is_written or each in first]
        element_bytes = max((ELEMENT_BYTES.get(self.types[each], 1) for each in deciding), default=2)
        given = "".join(f".{self.declaring(each)}(formula.p{each.place})" for each in self.trace.tensors)
        given += "".join(f".requiring({each})" for each in self.requirements)
        element = FLOAT_TYPES["float32" if element_bytes >= 4 else "float16"]
        return f"row_shape<{element}>(rows, columns){given}.and_no_other()"


def source_of(trace: Trace, types: Sequence[str]) -> str:
    """`types` has the C++ type of each tensor that the formula uses."""
    writer = Writer(trace, dict(zip(trace.tensors, types, strict=True)))
    declarations = [writer.declaration(*each) for each in enumerate(trace.parameters)]
    members = "".join(f"  {each};\n" for each in declarations)
    return f"""#include <torch/kernels/formula.cuh>

namespace warpwise::detail::operators {{

struct {trace.name}_formula {{
{members}
  template <class Row>
  __device__ __forceinline__ void operator()(Row row) const {{
{writer.body()}
  }}
}};

{line_directive(trace.line)}
status launch_formula(cudaStream_t stream, std::int64_t rows, std::int64_t columns,
                      {", ".join(declarations)}) {{
  const {trace.name}_formula formula{{{", ".join(f"p{place}" for place in range(len(declarations)))}}};
{line_directive(trace.line)}
  return for_each_row({writer.shape()}, stream, formula);
}}

}}

WARPWISE_EXPORT_LAUNCHER(launch_formula)
"""
