"""What tests do with PyTorch around their own kernels, for pytorch_test.py to run."""

import copy
import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch.testing import assert_close

FORMULAS = {
    "arithmetic": lambda x: (x * 2 + x.t().abs().sqrt()).sum(0),
    "strided write": lambda x: x[::2, 1::3].add_(1)._base,
    "broadcast": lambda x: x[0].expand(3, 8).contiguous(),
    "types": lambda x: x.bfloat16().to(torch.float8_e4m3fn).float(),
    "half product": lambda x: x.half() @ x.half(),
    "mask": lambda x: x[x > 0],
    "index": lambda x: x.index_put_((torch.tensor([1, 3]),), x.new_zeros(())),
    "sort": lambda x: (*x.sort(), *x.topk(2), x.argmax(), x.cumsum(1)),
    "join": lambda x: torch.cat([x, x]).tril(),
    "resized out": lambda x: torch.add(x, x, out=x.new_empty(0)),
    "sizes from data": lambda x: (x.round().unique(), (x > 0).nonzero(), x.sum().item()),
    "norms": lambda x: (F.layer_norm(x, [8]), F.rms_norm(x, [8]), x.softmax(1), F.silu(x)),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
    "lists": lambda x: torch._foreach_mul([x, x[0]], 2),
    "complex": lambda x: torch.view_as_real(torch.polar(x.abs(), x).conj().resolve_conj()),
    "numbers": lambda x: (
        x % 2,
        3 % x,
        x.int() & 5,
        x.int() << 1,
        x.where(x > 0, 1.5),
        x.copysign(-1),
        x // 2,
    ),
    "numbers in place": lambda x: (x.fmod_(2), x.int().bitwise_xor_(3), torch.remainder(x, 2, out=x.clone())),
    "empty": lambda x: x[:0].sum(0),
}


@triton.jit
def increment(values):
    tl.store(values, tl.load(values) + 1)


@pytest.mark.parametrize("name", FORMULAS)
def test_an_operator_gives_the_cpus_result(name):
    x = torch.randn(8, 8)
    assert_close(FORMULAS[name](x.cuda()), FORMULAS[name](x), check_device=False)


def test_a_training_step():
    layers = torch.nn.Conv1d(2, 4, 3), torch.nn.BatchNorm1d(4), torch.nn.GELU(), torch.nn.Linear(6, 1)
    on_host = torch.nn.Sequential(*layers)
    on_device = copy.deepcopy(on_host).cuda()
    x = torch.randn(3, 2, 8)
    for model, given in ((on_host, x), (on_device, x.cuda())):
        model(given).square().mean().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    assert_close(on_device.state_dict(), on_host.state_dict(), check_device=False)


def test_random_numbers_follow_the_seed():
    def draws():
        torch.cuda.manual_seed(1)
        return torch.rand(4, device="cuda").tolist(), torch.rand(4, device="cuda").tolist()

    first, second = draws()
    assert first != second
    assert draws() == (first, second)


def test_pinned_copies():
    given = torch.arange(100).pin_memory()
    taken = (given.cuda(non_blocking=True) + 1).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    assert_close(taken, given + 1)


def test_a_graph_replays_a_kernel():
    value = torch.zeros(1, device="cuda")
    increment[(1,)](value)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        increment[(1,)](value)
    graph.replay()
    graph.replay()
    assert value.item() == 3


@pytest.mark.parametrize("name", sorted(FORMULAS.keys() - {"index", "mask", "sizes from data"}))
def test_a_graph_computes_an_operator_from_its_new_input(name):
    x, given, graph = torch.randn(8, 8), torch.zeros(8, 8, device="cuda"), torch.cuda.CUDAGraph()
    FORMULAS[name](given)
    with torch.cuda.graph(graph):
        result = FORMULAS[name](given)
    given.copy_(x)
    graph.replay()
    assert_close(result, FORMULAS[name](x), check_device=False)


@pytest.fixture(params=[False, True])
def in_each_mode(request):
    """In deterministic mode, each new tensor is filled."""
    torch.use_deterministic_algorithms(request.param)
    yield
    torch.use_deterministic_algorithms(False)


def test_operators_and_kernels_keep_their_order_in_a_graph(in_each_mode):
    value, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    increment[(1,)](value)
    with torch.cuda.graph(graph):
        doubled = value * 2
        increment[(1,)](doubled)
        value.add_(doubled)
        draw = torch.rand(2, device="cuda")
    assert value.item() == 1
    graph.replay()
    first_draw = draw.tolist()
    graph.replay()
    assert value.item() == 13
    assert draw.tolist() != first_draw


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_compiled_functions(mode):
    def layer(x, weights):
        hidden = x @ weights + x
        return (hidden * hidden.square().mean(-1, keepdim=True).rsqrt()).softmax(1) @ weights

    compiled, weights = torch.compile(layer, mode=mode), torch.randn(32, 32, device="cuda")
    for _ in range(3):
        x = torch.randn(4, 32, device="cuda")
        assert_close(compiled(x, weights), layer(x, weights), atol=1e-4, rtol=1e-4)


@triton.jit
def scale_by_products(values, weights, totals, rows, columns: tl.constexpr):
    at, total = tl.arange(0, columns), tl.zeros([columns], tl.float32)
    for row in range(rows):
        x = tl.load(values + row * columns + at)
        total += x
        tl.store(values + row * columns + at, x * tl.log(tl.exp(tl.sum(x * tl.load(weights + at)))))
    tl.store(totals + at, total)


# With 8 columns most threads are spare.
# With 128, the lanes that store a warp's sum have rounded it differently.
@pytest.mark.parametrize("columns", [8, 128])
def test_a_loop_over_rows_in_place(columns):
    x, weights, totals = (torch.randn(each, columns, device="cuda") for each in (6, 1, 1))
    expected = x * (x @ weights.t()), x.sum(0, keepdim=True)
    scale_by_products[(1,)](x, weights, totals, 6, columns)
    assert_close((x, totals), expected, atol=1e-4, rtol=1e-4)


@triton.jit
def subtract_the_largest(values, place, columns, block: tl.constexpr):
    largest, best = float("-inf"), 0
    for first in range(0, columns, block):
        at = first + tl.arange(0, block)
        x = tl.load(values + at, at < columns, float("-inf"))
        best = tl.where(tl.max(x) > largest, tl.min(tl.where(x == tl.max(x), at, columns)), best)
        largest = tl.maximum(largest, tl.max(x))
    for first in range(0, columns, block):
        at = first + tl.arange(0, block)
        tl.store(values + at, tl.load(values + at, at < columns) - largest, at < columns)
    tl.store(place, best)


def test_spare_warps_look_for_the_largest_too():
    x, place = torch.randn(50, device="cuda"), torch.empty((), dtype=torch.int64, device="cuda")
    expected = x - x.max(), x.argmax()
    subtract_the_largest[(1,)](x, place, 50, 32)
    assert_close((x, place), expected)


@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_other_allocators(setting):
    script = (
        "import torch; assert torch.ones(6 << 20, device='cuda').sum() == 6 << 20; torch.cuda.empty_cache()"
    )
    subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "PYTORCH_CUDA_ALLOC_CONF": setting}, check=True
    )
