"""What bench/kernels.py times: each kernel's inputs, the same job in PyTorch, and the shapes."""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import python_formulas
import torch
from block_scaled import matches_in_blocks, quantize_mxfp8, quantize_nvfp4
from output_checks import agree, are_distinct_columns, matches, matches_in_fp8
from own_kernels import call
from torch import Tensor
from torch.nn import functional

ops = torch.ops.warpwise
EPSILON = 1e-6
SOFT_CAP = 30.0
POOL_BYTES = 512 << 20


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    return rms_norm(residual.add_(x), weight)


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


def top_k_of(x: Tensor) -> int:
    return 8 if x.shape[-1] >= 64 else 2


def topk_softmax(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(torch.topk(torch.softmax(x, -1, dtype=torch.float32), top_k_of(x)))


def quantize_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    columns = x.shape[-1]
    groups = (functional.pad(x, (0, -columns % 128)) if columns % 128 else x).unflatten(-1, (-1, 128)).float()
    scales = groups.abs().amax(-1).clamp(min=1e-10) / 448
    # Narrowed while still in groups, so that torch.compile can make one kernel of it.
    values = (groups / scales.unsqueeze(-1)).to(torch.float8_e4m3fn)
    return values.flatten(-2)[..., :columns], scales


def add_rms_norm_fp8(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    return quantize_fp8(add_rms_norm(x, residual, weight))


def gated(activation: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: activation(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :]


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def soft_cap(x: Tensor) -> Tensor:
    return torch.log_softmax(SOFT_CAP * torch.tanh(x / SOFT_CAP), -1)


def soft_cap_by_formula(x: Tensor) -> Tensor:
    out = torch.empty_like(x)
    call("fusions.cu", "soft_cap", out, x, *x.shape, ctypes.c_float(SOFT_CAP))
    return out


def modulate(x: Tensor, gains: Tensor, shifts: Tensor) -> Tensor:
    return layer_norm(x.float(), 1 + gains.float(), shifts.float()).to(x.dtype)


def modulate_by_formula(x: Tensor, gains: Tensor, shifts: Tensor) -> Tensor:
    out = torch.empty_like(x)
    call("fusions.cu", "modulate", out, x, gains, shifts, *x.shape, ctypes.c_float(EPSILON))
    return out


def smooth_int8(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    smoothed = x.float() * weight.float()
    scales = smoothed.abs().amax(-1) / 127
    return (smoothed / scales.unsqueeze(-1)).round().to(torch.int8), scales


def smooth_int8_by_formula(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    out, scales = torch.empty_like(x, dtype=torch.int8), x.new_empty(len(x), dtype=torch.float32)
    call("fusions.cu", "smooth_int8", out, scales, x, weight, *x.shape)
    return out, scales


def is_routed(outputs: list[Tensor], x: Tensor) -> bool:
    weights, experts = outputs
    return (
        agree(weights, topk_softmax(x)[0])
        and are_distinct_columns(experts, x.shape[-1])
        and agree(weights, torch.softmax(x, -1).gather(-1, experts.long()))
    )


def matches_in_int8(reference: Callable[..., Tensor]) -> Callable[..., bool]:
    def check(outputs: list[Tensor], *inputs: Tensor) -> bool:
        values, scales = outputs
        expected = reference(*(each.float() for each in inputs))
        right_scales = expected.abs().amax(-1) / 127
        return agree(scales, right_scales) and agree(values, expected / right_scales[..., None], 0, 0.501)

    return check


@cache
def global_scale() -> Tensor:
    return torch.ones(1, device="cuda")


def normed_residual(_: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    return rms_norm(residual, weight)


def add_to_residual(x: Tensor, residual: Tensor, _: Tensor) -> None:
    residual.add_(x)


def scatter_rows(pool: Tensor, indices: Tensor, rows: Tensor) -> tuple[()]:
    pool.index_copy_(0, indices, rows)
    return ()


def is_gathered(outputs: list[Tensor], pools: Tensor, indices: Tensor) -> bool:
    rows = torch.stack([pool[slots] for pool, slots in zip(pools, indices, strict=True)])
    return bool(torch.equal(outputs[0], rows))


@dataclass(frozen=True)
class Case:
    kernel: str
    rows: int
    columns: int
    dtype: torch.dtype = torch.bfloat16


@dataclass
class Kernel:
    ours: Callable[..., Any]
    pytorch: Callable[..., Any]
    # Takes the stacked outputs of all input sets, and then the inputs as they must be afterwards.
    has_right_outputs: Callable[..., bool]
    # The kinds of input, which `make_input` describes.
    inputs: tuple[str, ...] = ("matrix",)
    # How many vectors follow the inputs. Each has a value for every column, and all sets share it.
    weights: int = 0
    # What one call does to its inputs.
    update: Callable[..., Any] = lambda *inputs: None
    # How often a matrix's bytes are read or written, apart from the outputs.
    passes: int = 1

    @property
    def all_inputs(self) -> list[str]:
        return [*self.inputs, *["weight"] * self.weights]

    def is_right(
        self, outputs: list[Tensor], before: list[list[Tensor]], after: list[list[Tensor]], calls: int
    ) -> bool:
        """Whether `calls` calls on each set of `before` must give these outputs, and leave `after`."""
        expected = [[each.clone() for each in inputs] for inputs in before]
        for inputs in expected * calls:
            self.update(*inputs)
        pairs = zip(itertools.chain(*after), itertools.chain(*expected), strict=True)
        if not all(torch.equal(*pair) for pair in pairs):
            return False
        count = len(self.inputs)
        stacked = [torch.stack([inputs[i] for inputs in expected]) for i in range(count)]
        return self.has_right_outputs(outputs, *stacked, *expected[0][count:])


def make_input(kind: str, case: Case, fill: Callable[..., Tensor], device: str = "cuda") -> Tensor:
    """A "matrix" of the case's shape, a "pool" of such rows, "indices" into that, or a "weight".

    Normal rows are already nearly normalised, so a norm that did nothing would pass on them. The rows of an
    "uneven" matrix each have their own mean and deviation.
    """
    pool_rows = POOL_BYTES // (case.columns * case.dtype.itemsize)
    if kind == "indices":
        return torch.randperm(pool_rows)[: case.rows].to(device)
    rows = {"matrix": [case.rows], "uneven": [case.rows], "pool": [pool_rows], "weight": []}[kind]
    values = fill((*rows, case.columns), dtype=case.dtype, device=device)
    if kind == "uneven":
        deviations, means = torch.rand(2, case.rows, 1, device=device)
        values.mul_(2 + 2 * deviations).add_(0.5 + means)
    return values


KERNELS = {
    "rms_norm": Kernel(
        lambda x, weight: ops.rms_norm(x, weight, EPSILON),
        rms_norm,
        matches(rms_norm),
        inputs=("uneven",),
        weights=1,
    ),
    "add_rms_norm": Kernel(
        lambda x, residual, weight: ops.add_rms_norm(x, residual, weight, EPSILON),
        add_rms_norm,
        matches(normed_residual),
        inputs=("uneven", "uneven"),
        weights=1,
        update=add_to_residual,
        passes=3,
    ),
    "add_rms_norm_fp8": Kernel(
        lambda x, residual, weight: ops.add_rms_norm_fp8(x, residual, weight, EPSILON),
        add_rms_norm_fp8,
        matches_in_fp8(normed_residual),
        inputs=("uneven", "uneven"),
        weights=1,
        update=add_to_residual,
        passes=3,
    ),
    "add_rms_norm_nvfp4": Kernel(
        lambda x, residual, weight: ops.add_rms_norm_fp4(
            x, residual, weight, EPSILON, global_scale=global_scale()
        ),
        lambda x, residual, weight: quantize_nvfp4(add_rms_norm(x, residual, weight)),
        matches_in_blocks(normed_residual),
        inputs=("uneven", "uneven"),
        weights=1,
        update=add_to_residual,
        passes=3,
    ),
    "layer_norm": Kernel(
        lambda x, weight, bias: ops.layer_norm(x, weight, bias, EPSILON),
        layer_norm,
        matches(layer_norm, absolute=1e-4),
        inputs=("uneven",),
        weights=2,
    ),
    "silu_mul": Kernel(lambda x: ops.silu_mul(x), gated(functional.silu), matches(gated(functional.silu))),
    "silu_mul_fp8": Kernel(
        lambda x: ops.silu_mul_fp8(x),
        lambda x: quantize_fp8(gated(functional.silu)(x)),
        matches_in_fp8(gated(functional.silu)),
    ),
    "gelu_mul": Kernel(
        lambda x: ops.gelu_mul(x), gated(functional.gelu), matches(gated(functional.gelu), absolute=1e-5)
    ),
    # Eager PyTorch rounds the capped logits to bf16, which moves the largest by up to 0.15.
    "soft_cap_log_softmax": Kernel(
        soft_cap_by_formula, soft_cap, matches(soft_cap, absolute=0.2), inputs=("uneven",)
    ),
    "modulated_norm": Kernel(
        modulate_by_formula, modulate, matches(modulate, absolute=1e-4), inputs=("uneven",), weights=2
    ),
    "smoothed_int8": Kernel(smooth_int8_by_formula, smooth_int8, matches_in_int8(torch.mul), weights=1),
    "python_dynamic_tanh": Kernel(
        partial(python_formulas.result_of, python_formulas.dynamic_tanh_kernel),
        python_formulas.dynamic_tanh,
        matches(python_formulas.dynamic_tanh, absolute=1e-5),
        weights=2,
    ),
    "python_spherical_step": Kernel(
        partial(python_formulas.result_of, python_formulas.spherical_step_kernel),
        python_formulas.spherical_step,
        matches(python_formulas.spherical_step, absolute=1e-6),
        inputs=("uneven", "uneven"),
        weights=1,
        passes=2,
    ),
    "python_gated_head_norm": Kernel(
        partial(python_formulas.result_of, python_formulas.gated_head_norm_kernel),
        python_formulas.gated_head_norm,
        matches(python_formulas.gated_head_norm),
        inputs=("uneven", "matrix"),
        weights=1,
        passes=2,
    ),
    "softmax": Kernel(lambda x: ops.softmax(x, 1.0), softmax, matches(softmax)),
    "topk_softmax": Kernel(lambda x: ops.topk_softmax(x, top_k_of(x), False), topk_softmax, is_routed),
    "quantize_fp8": Kernel(lambda x: ops.quantize_fp8(x), quantize_fp8, matches_in_fp8(lambda x: x)),
    "quantize_mxfp8": Kernel(
        lambda x: ops.quantize_fp8(x, "mx"), quantize_mxfp8, matches_in_blocks(lambda x: x)
    ),
    "transpose": Kernel(
        lambda x: ops.transpose(x),
        lambda x: x.t().clone(memory_format=torch.contiguous_format),
        lambda outputs, x: bool(torch.equal(outputs[0], x.mT)),
    ),
    # warpwise-bench has the plain names, and counts a row in bytes.
    "gather_rows_operator": Kernel(
        lambda pool, indices: ops.gather_rows(pool, indices),
        lambda pool, indices: pool.index_select(0, indices),
        is_gathered,
        inputs=("pool", "indices"),
    ),
    "scatter_rows_operator": Kernel(
        lambda pool, indices, rows: ops.scatter_rows(pool, indices, rows) or (),
        scatter_rows,
        lambda outputs, *inputs: not outputs,
        inputs=("pool", "indices", "matrix"),
        update=scatter_rows,
        passes=2,
    ),
}

HEADLINES = [
    Case("rms_norm", 16384, 7168),
    Case("rms_norm", 524288, 128),
    Case("rms_norm", 64, 7168),
    Case("add_rms_norm", 16384, 7168),
    Case("quantize_fp8", 16384, 7168),
    Case("softmax", 32768, 4096),
    Case("softmax", 1024, 131072),
    Case("softmax", 256, 151936, torch.float32),
    Case("softmax", 8, 151936, torch.float32),
    Case("topk_softmax", 16384, 256, torch.float32),
    Case("transpose", 8192, 8192),
    *(
        Case(f"{way}_rows_operator", 135168, columns)
        for way in ("gather", "scatter")
        for columns in (576, 288)
    ),
]

FUSED = [
    *(
        Case(kernel, rows, 7168)
        for kernel in ("add_rms_norm_fp8", "add_rms_norm_nvfp4", "quantize_mxfp8", "silu_mul", "silu_mul_fp8")
        for rows in (1, 64, 2048, 16384)
    ),
    *(
        Case(kernel, 16384, 7168)
        for kernel in ("gelu_mul", "layer_norm", "soft_cap_log_softmax", "modulated_norm", "smoothed_int8")
    ),
    *(
        Case(kernel, rows, 7168)
        for kernel in KERNELS
        if kernel.startswith("python_")
        for rows in (1, 64, 16384)
    ),
]

# Beside the fast paths.
AWKWARD = [
    Case("rms_norm", 16384, 4097),
    Case("rms_norm", 32768, 576),
    Case("rms_norm", 163840, 100),
    Case("rms_norm", 262144, 65),
    Case("softmax", 163840, 100),
    Case("softmax", 131072, 129),
    Case("softmax", 2097152, 7),
    Case("quantize_fp8", 16384, 4097),
    Case("transpose", 8191, 8191),
    Case("transpose", 4194304, 3),
    Case("transpose", 3, 4194304),
    Case("transpose", 33, 524289),
]


def sweep() -> Iterator[Case]:
    """The sizes of real models."""
    for rows in (1, 16, 256, 2048, 16384):
        for kernel in ("rms_norm", "add_rms_norm", "quantize_fp8", "transpose"):
            yield from (Case(kernel, rows, hidden) for hidden in (2048, 2880, 4096, 5120, 8192))
        yield from (Case("softmax", rows, vocabulary) for vocabulary in (32000, 50257, 128256))
        yield from (Case("topk_softmax", rows, experts, torch.float32) for experts in (8, 64, 256, 384))


CASES = list(dict.fromkeys([*HEADLINES, *FUSED, *AWKWARD, *sweep()]))
