"""Times a decode step, and its products and attention alone, beside PyTorch and a kernel that only reads.

usage: decode.py RESULTS_FOLDER [decode_step] [linear] [paged_attention] [--model NAME]... [--no-compile]
                 [--peer FILE]...

The step is that of examples/generate.py, with random weights and a full cache. Before anything is timed, its
output is compared with PyTorch's. "warpwise chain" is the same step with a kernel for each part of a layer.
A peer is a Python file like those in bench/peers/, whose routes for "paged_attention" take our arguments.
"""

import argparse
import ctypes
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import own_kernels
import torch
import torch._inductor.config
from decode_models import MODELS
from decode_steps import Operands, operators_layer, pytorch_layer, pytorch_step
from graph_timing import CallGraph, count_sets, record
from torch import Tensor
from torch.nn import attention, functional

sys.path.append(str(own_kernels.HERE.parent / "examples"))
import generate  # noqa: E402

ops = torch.ops.warpwise
BATCHES, CONTEXT = (1, 8, 32), 1024
# Each result is a benchmark, a case, an implementation and nanoseconds.
Results = Iterator[tuple[str, str, str, float]]


def random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def random_weights(name: str, shape: Sequence[int]) -> Tensor:
    return 1 + random(*shape) / 10 if "norm" in name else random(*shape).mul_(shape[-1] ** -0.5)


def require_close(case: str, ours: Tensor, theirs: Tensor, allowed: float) -> None:
    error = ((ours.float() - theirs.float()).norm(dim=-1) / theirs.float().norm(dim=-1)).max().item()
    if not error < allowed:
        raise SystemExit(f"{case}: a row differs from PyTorch's by {error:.3f} of its norm")


def time_replays(graph: torch.cuda.CUDAGraph) -> float:
    # For a moment after a large model's work, a small model's step takes up to a tenth longer.
    torch.cuda.synchronize()
    time.sleep(1)
    # Generation goes on for seconds, so what counts is the pace that a step settles at.
    start = time.monotonic()
    while time.monotonic() - start < 0.3:
        graph.replay()
        torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(24)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return float(
        statistics.median(a.elapsed_time(b) for a, b in zip(events[2:], events[3:], strict=False)) * 1e6
    )


def time_reading(count: int) -> float:
    """One kernel reads that many bytes."""
    data, checksum = random(count // 2), torch.zeros(1, dtype=torch.int32, device="cuda")

    def read() -> Tensor:
        own_kernels.call("read.cu", "read_bytes", data, ctypes.c_int64(count), ctypes.c_uint(~0), checksum)
        return checksum

    return CallGraph(read, [[]]).nanoseconds_per_call(6)


def bytes_of_step(model: generate.Model, batch: generate.Batch) -> int:
    products = (model.qkv, model.output, model.gate_and_up, model.down, model.head)
    return int(sum(each.weight.nbytes for each in products) + batch.cache.nbytes)


def steps(name: str, in_fp8: bool, compiles: bool) -> Results:
    model = generate.Model(MODELS[name], random_weights, in_fp8)
    for requests in (1,) if in_fp8 else BATCHES:
        case = f"{name}{' fp8' if in_fp8 else ''} x{requests}"
        batch = generate.Batch(model, requests, CONTEXT)
        batch.cache.normal_()
        ours = {}
        for implementation in ("warpwise chain", "warpwise"):
            model.takes_one_launch = implementation == "warpwise"
            step = ours[implementation] = generate.Step(batch, temperature=0.8)
            step(range(requests), [CONTEXT - 1] * requests)
            yield "decode_step", case, implementation, time_replays(step.graph)
        operands = Operands(step)
        yield "decode_step", case, "read", time_reading(bytes_of_step(model, batch))
        peers = {"cublas": operators_layer}
        if compiles and requests < 32:
            peers["torch.compile"] = torch.compile(pytorch_layer, dynamic=False, fullgraph=True)
        for peer, layer in peers.items():
            # Each layer's rounding errors add up like a random walk. Wrong logits differ by about 1.4.
            for each in ours.values():
                require_close(case, each.logits, pytorch_step(operands, layer), 0.02 * model.layers**0.5)
            if in_fp8:
                break
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                ops.sample(pytorch_step(operands, layer), step.seeds, step.described[1], 0.8, 50, 0.9)
            yield "decode_step", case, peer, time_replays(graph)


def compare(
    benchmark: str, case: str, routes: dict[str, list[Callable[..., Tensor]]], sets: list[list[Tensor]]
) -> Results:
    """The first route is ours. Each implementation gets the time of its fastest route."""
    ours = routes["warpwise"][0](*sets[0])
    for implementation, ways in routes.items():
        times = []
        for way in ways:
            graph = CallGraph(way, sets)
            times.append(graph.nanoseconds_per_call(8))
            require_close(case, ours, graph.fresh_outputs()[0][0].view(ours.shape), 0.02)
        yield benchmark, case, implementation, min(times)


def products(names: Sequence[str]) -> Results:
    """With no promise that the weights are constant."""
    shapes = set()
    for config in map(MODELS.__getitem__, names):
        hidden, inner, size = config["hidden_size"], config["intermediate_size"], config["head_dim"]
        of_queries, of_keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
        shapes |= {
            (of_queries + 2 * of_keys, hidden),
            (hidden, of_queries),
            (2 * inner, hidden),
            (hidden, inner),
        }
        shapes.add((config["vocab_size"], hidden))
    for channels, terms in sorted(shapes):
        weights = [random(channels, terms) for _ in range(count_sets(2 * channels * terms))]
        for rows in (1, 8, 16, 32):
            x = random(rows, terms)
            routes = {"warpwise": [ops.linear], "cublas": [functional.linear]}
            yield from compare(
                "linear", f"{rows}x{terms} to {channels}", routes, [[x, each] for each in weights]
            )


def attention_by(backend: attention.SDPBackend, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    with attention.sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(
            queries[:, :, None], keys.transpose(1, 2), values.transpose(1, 2), enable_gqa=True
        )


def paged(
    route: Callable[..., Tensor], table: Tensor, lengths: Tensor, queries: Tensor, *cache: Tensor
) -> Tensor:
    return route(
        queries, *(each.view(-1, generate.PAGE_SIZE, *each.shape[2:]) for each in cache), table, lengths
    )


def attentions(names: Sequence[str], peers: list[dict[str, Any]]) -> Results:
    """All read the same dense cache, which all but PyTorch take as pages."""
    on_pages = {
        "warpwise": [partial(ops.paged_attention, constant=True)],
        "warpwise with no promise": [ops.paged_attention],
    }
    on_pages |= {each["NAME"]: ways for each in peers if (ways := each["ROUTES"].get("paged_attention"))}
    backends = (attention.SDPBackend.FLASH_ATTENTION, attention.SDPBackend.CUDNN_ATTENTION)
    for name in names:
        heads, cache_heads, size = (
            MODELS[name][each] for each in ("num_attention_heads", "num_key_value_heads", "head_dim")
        )
        for requests in BATCHES:
            for context in (128, 1024, 2048, 4096, 8192, 32768):
                shape = (requests, context, cache_heads, size)
                count = count_sets(4 * requests * context * cache_heads * size)
                sets = [[random(requests, heads, size), random(*shape), random(*shape)] for _ in range(count)]
                table = torch.arange(
                    requests * context // generate.PAGE_SIZE, dtype=torch.int32, device="cuda"
                ).view(requests, -1)
                lengths = table.new_full((requests,), context)
                routes: dict[str, list[Callable[..., Tensor]]] = {
                    who: [partial(paged, way, table, lengths) for way in ways]
                    for who, ways in on_pages.items()
                }
                routes["pytorch"] = [partial(attention_by, each) for each in backends]
                yield from compare("paged_attention", f"{name} {requests}x{context}", routes, sets)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder")
    parser.add_argument("benchmarks", nargs="*", default=["decode_step", "linear", "paged_attention"])
    parser.add_argument("--model", action="append", choices=list(MODELS))
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("--peer", metavar="FILE", action="append", default=[])
    given = parser.parse_args()
    names = given.model or list(MODELS)
    torch._inductor.config.coordinate_descent_tuning = True
    forms = [(each, False) for each in names] + [(each, True) for each in names if each == "Qwen3-8B"]
    jobs: dict[str, Results] = {
        "decode_step": (each for form in forms for each in steps(*form, not given.no_compile)),
        "linear": products(names),
        "paged_attention": attentions(names, [runpy.run_path(file) for file in given.peer]),
    }
    if unknown := set(given.benchmarks) - set(jobs):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for benchmark in given.benchmarks:
        lines = []
        with torch.cuda.stream(torch.cuda.Stream()):
            for *labels, nanoseconds in jobs[benchmark]:
                lines.append(",".join([*labels, f"{nanoseconds:.1f}"]))
                print(lines[-1], flush=True)
        record(given.folder, lines)


if __name__ == "__main__":
    main()
