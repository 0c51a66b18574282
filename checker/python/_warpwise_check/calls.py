"""One call of a PyTorch operator, and what its schema says of the arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

# They are often given a fresh tensor as their first argument, and never read it.
OVERWRITING = (
    "aten::copy_",
    "aten::fill_",
    "aten::normal_",
    "aten::random_",
    "aten::uniform_",
    "aten::zero_",
)

# The arguments that a GPU's operators take from the host. So they do any tensor with no dimensions.
ON_THE_HOST = {"input_lengths", "p", "scalars", "target_lengths", "targets"}


def device_among(values: list[Any]) -> torch.device:
    devices = (each.device if isinstance(each, torch.Tensor) else each for each in values)
    found = next((each for each in devices if isinstance(each, torch.device) and each.type == "cuda"), None)
    return (
        found
        if found is not None and found.index is not None
        else torch.device("cuda", torch.cuda.current_device())
    )


class Call:
    def __init__(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.operator, self.args, self.kwargs = operator, args, kwargs
        self.name: str = operator._schema.name
        self.schema = operator._schema.arguments
        self.given = {self.schema[place].name: value for place, value in enumerate(args)} | kwargs
        self.values = tree_leaves(self.given)
        self.tensors = [each for each in self.values if isinstance(each, torch.Tensor)]

    def mapped(self, change: Callable[[Any], Any]) -> Call:
        return Call(self.operator, tree_map(change, self.args), tree_map(change, self.kwargs))

    def moved(self, twins: dict[int, torch.Tensor], device: torch.device) -> Call:
        """The same call on another device. `twins` has the tensors there, by the id of those here."""

        def move(value: Any) -> Any:
            if isinstance(value, torch.Generator):
                return None
            return device if isinstance(value, torch.device) else twins.get(id(value), value)

        return self.mapped(move)

    def run(self) -> Any:
        # A number that PyTorch has wrapped in a tensor arrives unwrapped, and so needs another overload.
        wrapped = (self.given.get(each.name) for each in self.schema if str(each.type) == "Tensor")
        has_number = any(isinstance(each, (int, float, complex)) for each in wrapped)
        return (self.operator.overloadpacket if has_number else self.operator)(*self.args, **self.kwargs)

    def on_meta(self) -> tuple[Call, dict[int, torch.Tensor]]:
        """The call on tensors with no contents, whose results have the types and layouts of a GPU's."""
        meta = torch.device("meta")
        twins = {
            id(each): torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device=meta)
            for each in self.tensors
            if each.is_cuda or each.dim() > 0 or not any(other.is_cuda for other in self.tensors)
        }
        return self.moved(twins, meta), twins

    def written(self) -> list[torch.Tensor]:
        # These update their statistics without saying so.
        names = ["running_mean", "running_var"] if self.given.get("training") else []
        names += [each.name for each in self.schema if each.alias_info and each.alias_info.is_write]
        return [each for each in tree_leaves([self.given.get(name) for name in names]) if each is not None]

    def read(self) -> list[Any]:
        arguments = self.schema[self.name in OVERWRITING :]
        return list(tree_leaves([self.given.get(each.name) for each in arguments if not each.is_out]))

    def expect_one_device(self) -> None:
        """The CPU would compute with tensors that a GPU rejects."""
        if self.name == "aten::copy_" or "nested" in self.name:
            return
        arguments = [
            self.given.get(each.name)
            for each in self.schema
            if each.name not in ON_THE_HOST and str(each.type) != "List[Optional[Tensor]]"
        ]
        given = (each for each in tree_leaves(arguments) if isinstance(each, torch.Tensor))
        devices = sorted({str(each.device) for each in given if each.dim() > 0 or each.is_cuda})
        if len(devices) > 1:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{devices[-1]} and {devices[0]}! (in {self.name})"
            )
