"""Row kernels for the tests. Between them they use everything that a formula can."""

import references  # noqa: F401
import torch
import warpwise.torch as ww
from torch.nn import functional
from warpwise.torch import row_kernel, rsqrt, silu, where

NAMES = (
    "exp exp2 expm1 log log1p log2 sqrt rsqrt sin cos tanh erf sigmoid silu gelu relu gelu_tanh "
    "floor ceil trunc isnan isinf isfinite"
)
FUNCTIONS = {name: getattr(torch, name, None) or getattr(functional, name, None) for name in NAMES.split()}
FUNCTIONS["gelu_tanh"] = lambda x: functional.gelu(x, approximate="tanh")
# Each takes the module of functions, floats and integers, and works alike in a formula and in PyTorch.
EXPRESSIONS = [
    *(
        lambda m, x, n, name=name: (getattr(ww, name) if m is ww else FUNCTIONS[name])(x)
        for name in FUNCTIONS
    ),
    lambda m, x, n: abs(x) ** 1.5 + x**3 - 2**x + abs(x) ** -0.5,
    lambda m, x, n: m.clamp(x, -1, 0.5) + m.maximum(x, -x * 2) - m.minimum(x, x * x) + m.copysign(x, n - 0.5),
    lambda m, x, n: m.where((x > 0) & ~(n == 2) | (x <= -1) ^ (n != 0), x, -2.5),
    lambda m, x, n: x // 0.75 + x % 0.75 + 1 / x + x / (x + 9),
    lambda m, x, n: n // 3 + n % -3 * 10 + (n << 2) - (n >> 1) + (n & 5) + ~n + abs(n) / 2,
]


@row_kernel
def gated_norm(row, out, x, gate, weight, epsilon: float = 1e-6):
    v = row.load(x)
    row.store(out, v * rsqrt(row.mean(v * v) + epsilon) * row.load(weight) * silu(row.load(gate)))  # the gate


@row_kernel
def standardise(row, out, x, weight):
    v = row.load(x) - row.mean(row.load(x))
    row.store(out, v * rsqrt(row.mean(v * v)) * row.load(weight) + silu(v) - v * 0.3)


@row_kernel(types={"out": torch.float32, "x": torch.float32, "integers": torch.int64})
def every_expression(row, out, x, integers):
    """Row i takes expression i."""
    v, n = row.load(x), row.load(integers)
    result = 0.0
    for i, expression in enumerate(EXPRESSIONS):
        result = where(row.index() == i, expression(ww, v, n), result)
    row.store(out, result)


@row_kernel(
    types={"best": torch.int64, "mask": torch.bool, **dict.fromkeys(("spread", "logs"), torch.float32)}
)
def summarise(row, best, spread, logs, x, mask, *, skipped: int):
    v = where(row.load(mask) & (row.columns() != skipped), row.load(x), -float("inf"))
    best[row.index()] = row.arg_max(v)[1]
    logs[row.index()] = row.log_sum_exp(v) - row.arg_min(row.load(x))[0]

    def welford(a, b):
        count, step = a[0] + b[0], b[1] - a[1]
        return count, a[1] + step * b[0] / count, a[2] + b[2] + step * step * a[0] * b[0] / count

    spread[row.index()] = row.reduce((1.0, row.load(x), 0.0), welford)[2] / row.size()


@row_kernel(types={"cache": torch.int8, "slots": torch.int64, "tokens": torch.int32})
def embed_into_cache(row, cache, slots, table, tokens, gains):
    token = tokens[row.index()]
    row.store_at(
        cache, slots[row.index()], row.load_at(table, token) * gains[row.columns() % 3] * gains[token]
    )


@row_kernel(types={"out": torch.float8_e4m3fn, "scales": torch.float32, "products": torch.float32})
def add_and_quantize(row, out, scales, products, residual, x, factors):
    total = row.store(residual, row.load(residual) + row.load(x))
    row.store(
        products, row.reduce(total, lambda a, b: a * b, groups=8) * row.load(factors, groups=8), groups=8
    )
    row.store_quantized(out, scales, total)
