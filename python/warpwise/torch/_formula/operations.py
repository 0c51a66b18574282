"""Each operation on single numbers, in C++. A number's kind is "bool", "int" or "float"."""

from collections.abc import Sequence
from typing import NamedTuple

KINDS = ("bool", "int", "float")

# They take floats, whatever they are given.
ON_FLOATS = {
    **{
        name: f"{name}f({{0}})"
        for name in (
            "exp",
            "exp2",
            "expm1",
            "log",
            "log1p",
            "log2",
            "sqrt",
            "rsqrt",
            "sin",
            "cos",
            "tanh",
            "erf",
        )
    },
    **{name: f"{name}({{0}})" for name in ("sigmoid", "silu", "gelu", "gelu_tanh", "finite_magnitude")},
    "/": "{0} / {1}",
    "pow": "powf({0}, {1})",
    "fma": "fmaf({0}, {1}, {2})",
    "copysign": "copysignf({0}, {1})",
    "to_float": "{0}",
}
TESTS = {name: f"static_cast<bool>(::{name}({{0}}))" for name in ("isnan", "isinf", "isfinite")}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# For integers, and for floats.
ON_NUMBERS = {
    "*": ("{0} * {1}",) * 2,
    # The compiler would fuse a plain sum with a product in some of a formula's kernels, and not in others.
    "+": ("{0} + {1}", "__fadd_rn({0}, {1})"),
    "-": ("{0} - {1}", "__fsub_rn({0}, {1})"),
    **{name: (f"{name}({{0}}, {{1}})",) * 2 for name in ("minimum", "maximum")},
    **{name: ("{0}", f"{name}f({{0}})") for name in ("floor", "ceil", "trunc")},
    "round": ("{0}", "rintf({0})"),
    "negative": ("-{0}", "-{0}"),
    "abs": ("{0} < 0 ? -{0} : {0}", "fabsf({0})"),
    "//": ("floor_divide({0}, {1})", "floor_divide_floats({0}, {1})"),
    "%": ("like_divisor<decltype({0} % {1})>({0} % {1}, {1})", "like_divisor(fmodf({0}, {1}), {1})"),
}


class Number(NamedTuple):
    code: str
    kind: str

    def as_kind(self, kind: str) -> str:
        if kind == self.kind:
            return self.code
        return f"static_cast<{kind}>({self.code})"


def compute(operation: str, operands: Sequence[Number]) -> Number:
    """Raises TypeError if the operation does not take their kinds."""

    def widest(numbers: Sequence[Number], least: str = "bool") -> str:
        return max((least, *(each.kind for each in numbers)), key=KINDS.index)

    def all_as(kind: str) -> list[str]:
        return [each.as_kind(kind) for each in operands]

    if operation in ON_FLOATS:
        return Number(ON_FLOATS[operation].format(*all_as("float")), "float")
    if operation in TESTS:
        return Number(TESTS[operation].format(*all_as("float")), "bool")
    if operation in COMPARISONS:
        return Number(f" {operation} ".join(all_as(widest(operands))), "bool")
    if operation in ON_NUMBERS:
        kind = widest(operands, "int")
        return Number(ON_NUMBERS[operation][kind == "float"].format(*all_as(kind)), kind)
    if operation == "to_int":
        return Number(
            f"convert<int>({operands[0].code})" if operands[0].kind == "float" else all_as("int")[0], "int"
        )
    if operation == "where":
        if operands[0].kind != "bool":
            raise TypeError("the first argument of where is a condition, such as x != 0, and not a number")
        kind = widest(operands[1:])
        return Number(f"{operands[0].code} ? {operands[1].as_kind(kind)} : {operands[2].as_kind(kind)}", kind)
    kind = widest(operands, "int" if operation in ("<<", ">>") else "bool")
    if kind == "float":
        raise TypeError(f"{operation} takes integers or conditions, not floats. Put a comparison in brackets")
    if operation == "~":
        return Number(f"{'!' if kind == 'bool' else '~'}{operands[0].code}", kind)
    code = f" {operation} ".join(all_as(kind))
    return Number(f"static_cast<bool>({code})" if kind == "bool" else code, kind)
