"""The peers of a decode step: cuBLAS and PyTorch's attention, with our operators or PyTorch's in between."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

ops = torch.ops.warpwise


class LayerOperands(NamedTuple):
    qkv: Tensor
    out: Tensor
    gate_and_up: Tensor
    down: Tensor
    first_norm: Tensor
    second_norm: Tensor
    query_norm: Tensor | None
    key_norm: Tensor | None
    # Of the shape (requests, tokens, heads, head size).
    keys: Tensor
    values: Tensor


def in_bf16(product: Any, layer: int) -> Tensor:
    weight = product.weight[layer]
    return weight if product.scales is None else (weight.float() * product.scales[layer]).bfloat16()


class Operands:
    """What a `Step` of examples/generate.py reads, with a dense copy of its cache."""

    def __init__(self, step: Any) -> None:
        self.model, self.angles = step.batch.model, step.batch.angles
        self.tokens, self.positions = step.described[:2]
        model = self.model
        self.head = in_bf16(model.head, 0)
        query_norms, key_norms = (
            [None] * model.layers if each is None else each for each in model.head_norms
        )
        self.layers = [
            LayerOperands(
                in_bf16(model.qkv, i),
                in_bf16(model.output, i),
                in_bf16(model.gate_and_up, i),
                in_bf16(model.down, i),
                model.qkv.norm[i],
                model.gate_and_up.norm[i],
                query_norms[i],
                key_norms[i],
                keys[step.page_table].flatten(1, 2),
                values[step.page_table].flatten(1, 2),
            )
            for i, (keys, values) in enumerate(step.batch.cache.unbind(1))
        ]
        self.first_slots = torch.arange(len(self.tokens), device="cuda") * self.layers[0].keys.shape[1]


def attend(queries: Tensor, layer: LayerOperands) -> Tensor:
    cache = (layer.keys.transpose(1, 2), layer.values.transpose(1, 2))
    return functional.scaled_dot_product_attention(queries[:, :, None], *cache, enable_gqa=True).flatten(1)


def split_heads(qkv: Tensor, layer: LayerOperands) -> tuple[Tensor, ...]:
    cache_heads, size = layer.keys.shape[2:]
    heads = qkv.view(len(qkv), -1, size)
    return tuple(heads.split([heads.shape[1] - 2 * cache_heads, cache_heads, cache_heads], 1))


def operators_layer(
    x: Tensor,
    residual: Tensor,
    layer: LayerOperands,
    angles: Tensor,
    positions: Tensor,
    slots: Tensor,
    epsilon: float,
) -> tuple[Tensor, Tensor]:
    """As in an engine, each norm adds what came before it to the residual."""
    q, k, v = split_heads(
        functional.linear(ops.add_rms_norm(x, residual, layer.first_norm, epsilon), layer.qkv), layer
    )
    ops.rotary_embedding(
        q, k, positions, angles, q.shape[-1], "halves", layer.query_norm, layer.key_norm, epsilon
    )
    for cache, new in ((layer.keys, k), (layer.values, v)):
        ops.scatter_rows(cache.flatten(0, 1).flatten(1), slots, new.flatten(1))
    x = ops.add_rms_norm(functional.linear(attend(q, layer), layer.out), residual, layer.second_norm, epsilon)
    return functional.linear(ops.silu_mul(functional.linear(x, layer.gate_and_up)), layer.down), residual


def pytorch_layer(
    x: Tensor,
    residual: Tensor,
    layer: LayerOperands,
    angles: Tensor,
    positions: Tensor,
    slots: Tensor,
    epsilon: float,
) -> tuple[Tensor, Tensor]:
    def norm(values: Tensor, weight: Tensor | None) -> Tensor:
        return values if weight is None else functional.rms_norm(values, weight.shape, weight, epsilon)

    def turn(heads: Tensor) -> Tensor:
        (a, b), (cosine, sine) = heads.chunk(2, -1), angles[positions][:, None].chunk(2, -1)
        return torch.cat([a * cosine - b * sine, b * cosine + a * sine], -1).to(heads.dtype)

    residual = residual + x
    q, k, v = split_heads(functional.linear(norm(residual, layer.first_norm), layer.qkv), layer)
    rows = torch.arange(len(x), device=x.device)
    layer.keys[rows, positions], layer.values[rows, positions] = turn(norm(k, layer.key_norm)), v
    residual = residual + functional.linear(attend(turn(norm(q, layer.query_norm)), layer), layer.out)
    gate, up = functional.linear(norm(residual, layer.second_norm), layer.gate_and_up).chunk(2, -1)
    return functional.linear(functional.silu(gate) * up, layer.down), residual


def pytorch_step(given: Operands, run_layer: Callable[..., tuple[Tensor, Tensor]]) -> Tensor:
    """The logits."""
    model, slots = given.model, given.first_slots + given.positions
    x = ops.gather_rows(model.embedding[0], given.tokens)
    residual = torch.zeros_like(x)
    for layer in given.layers:
        x, residual = run_layer(x, residual, layer, given.angles, given.positions, slots, model.epsilon)
    return functional.linear(ops.add_rms_norm(x, residual, model.head.norm[0], model.epsilon), given.head)
