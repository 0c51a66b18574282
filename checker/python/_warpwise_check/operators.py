"""Computes one of PyTorch's operators on the CPU, in the current stream's order."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from . import gpu_forms, tensors, unwritten
from .calls import Call, device_among
from .runtime import refuse

CPU = torch.device("cpu")


def next_seed_of(generator: torch.Generator) -> int:
    """The CPU's draws follow a device's generator. They repeat with its seed, but are not a GPU's."""
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    return hash((generator.initial_seed(), offset))


def seed_for(call: Call, device: torch.device) -> int | None:
    if torch.Tag.nondeterministic_seeded not in call.operator.tags:
        return None
    usual = torch.cuda.default_generators[device.index]
    return next_seed_of(next((each for each in call.values if isinstance(each, torch.Generator)), usual))


def run_on_twins(call: Call, twins: dict[int, torch.Tensor], seed: int | None) -> Any:
    with contextlib.nullcontext() if seed is None else torch.random.fork_rng(devices=[]):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        return gpu_forms.run(call.moved(twins, CPU))


def compute(call: Call, into: list[Any] | None = None) -> Any:
    """`into` may give the tensor for each new result, as a graph has allocated them."""
    device = device_among(call.values)
    twins = {id(each): tensors.moved(each, CPU) for each in call.tensors if each.is_cuda}
    seed = seed_for(call, device)

    marks = {id(each): tensors.unwritten_bytes(each) for each in call.read() if id(each) in twins}
    trial_twins, trial = {}, None
    if any(each is not None for each in marks.values()):
        with contextlib.suppress(RuntimeError, IndexError):
            others = {key: unwritten.with_other_garbage(each, marks.get(key)) for key, each in twins.items()}
            trial_twins, trial = others, run_on_twins(call, others, seed)
    try:
        result = run_on_twins(call, twins, seed)
    except NotImplementedError as error:
        cause = str(error).partition(". ")[0]
        raise refuse(
            f"PyTorch has no PTX for {call.name}, and cannot compute it on the CPU either: {cause}"
        ) from error

    originals = {}
    for each in call.written():
        twin = twins.get(id(each), each)
        originals[id(twin)] = each
        if twin is not each:
            tensors.write_back(each, twin, unwritten.garbage_in(twin, trial_twins.get(id(each))))
    trials = dict(zip(map(id, tree_leaves(result)), tree_leaves(trial), strict=False))
    targets = dict(zip(map(id, tree_leaves(result)), into or [], strict=False))

    def to_device(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in originals:
            return originals[id(value)]
        garbage = unwritten.garbage_in(value, trials.get(id(value)))
        if into is None:
            return tensors.moved(value, device, garbage)
        return tensors.write_back(targets[id(value)], value, garbage)

    return tree_map(to_device, result)
