"""The functions that a formula can call. Each takes a row's values or numbers, and works on each column."""

from collections.abc import Callable

from .values import Operand, Value, apply

__all__ = [
    "ceil", "clamp", "copysign", "cos", "erf", "exp", "exp2", "expm1", "floor", "gelu", "gelu_tanh",
    "isfinite", "isinf", "isnan", "log", "log1p", "log2", "maximum", "minimum", "relu", "rsqrt", "sigmoid",
    "silu", "sin", "sqrt", "tanh", "to_float", "to_int", "trunc", "where",
]  # fmt: skip


def _of_one(name: str) -> Callable[[Operand], Value]:
    def function(x: Operand) -> Value:
        return apply(name, x)

    function.__name__ = function.__qualname__ = name
    return function


exp, exp2, expm1, log, log1p, log2 = map(_of_one, ("exp", "exp2", "expm1", "log", "log1p", "log2"))
sqrt, rsqrt, sin, cos, tanh, erf = map(_of_one, ("sqrt", "rsqrt", "sin", "cos", "tanh", "erf"))
sigmoid, silu, gelu, gelu_tanh = map(_of_one, ("sigmoid", "silu", "gelu", "gelu_tanh"))
floor, ceil, trunc, to_int, to_float = map(_of_one, ("floor", "ceil", "trunc", "to_int", "to_float"))
isnan, isinf, isfinite = map(_of_one, ("isnan", "isinf", "isfinite"))


def where(condition: Operand, a: Operand, b: Operand) -> Value:
    """`a` where the condition holds, and otherwise `b`."""
    return apply("where", condition, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    """NaN in either gives NaN, as in PyTorch."""
    return apply("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """NaN in either gives NaN, as in PyTorch."""
    return apply("maximum", a, b)


def clamp(x: Operand, min: Operand, max: Operand) -> Value:
    return minimum(maximum(x, min), max)


def relu(x: Operand) -> Value:
    return maximum(x, 0)


def copysign(magnitude: Operand, sign: Operand) -> Value:
    return apply("copysign", magnitude, sign)
