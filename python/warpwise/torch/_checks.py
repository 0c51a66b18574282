"""What the operators require of their arguments. Each message names the argument; one that is None passes."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
INDICES = (torch.int32, torch.int64)


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(f"warpwise: {otherwise}")


def check_device(**tensors: Tensor | None) -> None:
    devices = {name: each.device for name, each in tensors.items() if each is not None}
    if len(set(devices.values())) != 1 or next(iter(devices.values())).type != "cuda":
        places = ", ".join(f"{name} is on {device}" for name, device in devices.items())
        raise ValueError(f"warpwise: the tensors must be on one CUDA device, but {places}")


def check_type(allowed: Collection[torch.dtype], /, **tensors: Tensor | None) -> None:
    for name, each in tensors.items():
        if each is not None and each.dtype not in allowed:
            names = " or ".join(str(dtype).removeprefix("torch.") for dtype in allowed)
            raise TypeError(f"warpwise: {name} must be {names}, not {each.dtype}")


def check_floats(**tensors: Tensor | None) -> None:
    """They have rows, and one device and float type."""
    check_device(**tensors)
    given = {name: each for name, each in tensors.items() if each is not None}
    types = {each.dtype for each in given.values()}
    if len(types) != 1 or types.isdisjoint(FLOATS):
        found = ", ".join(f"{name} is {each.dtype}" for name, each in given.items())
        raise TypeError(f"warpwise: the tensors must be all float32, float16 or bfloat16, but {found}")
    for name, each in given.items():
        require(each.dim() >= 1, f"{name} is a scalar, which has no rows")


def check_shape(wanted: Sequence[int], **tensors: Tensor | None) -> None:
    for name, each in tensors.items():
        if each is not None and tuple(each.shape) != tuple(wanted):
            whose = f"{name}'" if name.endswith("s") else f"{name}'s"
            raise ValueError(f"warpwise: the {whose} shape is {tuple(each.shape)}, not {tuple(wanted)}")
