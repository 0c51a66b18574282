import torch
from torch import Tensor

from ._checks import INDICES, check_device, check_floats, check_shape, check_type, require
from ._native import Rows, flat, launch, operator, written


def as_tokens(name: str, x: Tensor, positions: Tensor, head_size: int) -> Rows:
    """A token's heads may be one dimension or two."""
    dimensions = x.dim() - positions.dim()
    if x.shape[: positions.dim()] != positions.shape or not (
        dimensions == 1 and x.shape[-1] % head_size == 0 or dimensions == 2 and x.shape[-1] == head_size
    ):
        raise ValueError(
            f"warpwise: the {name}' shape is {tuple(x.shape)}, not that of the positions,"
            f" {tuple(positions.shape)}, and then heads of {head_size}"
        )
    return written(x, dimensions)


@operator("queries", "keys")
def rotary_embedding(
    queries: Tensor,
    keys: Tensor | None,
    positions: Tensor,
    table: Tensor,
    head_size: int,
    pairing: str = "halves",
    query_weight: Tensor | None = None,
    key_weight: Tensor | None = None,
    epsilon: float = 1e-6,
    one_plus: bool = False,
) -> None:
    check_floats(queries=queries, keys=keys, query_weight=query_weight, key_weight=key_weight)
    check_device(queries=queries, positions=positions, table=table)
    check_type(INDICES, positions=positions)
    check_type(dict.fromkeys([torch.float32, queries.dtype]), table=table)
    require(table.dim() == 2, "the table is not a matrix, with a row for each position")
    require(head_size >= 1, "head_size is not positive")
    require(pairing in ("halves", "adjacent"), f"pairing is {pairing!r}, not 'halves' or 'adjacent'")
    check_shape([head_size], query_weight=query_weight, key_weight=key_weight)
    has_norm = query_weight is not None
    require(
        (key_weight is not None) == (has_norm and keys is not None),
        "a norm needs query_weight, and with keys also key_weight",
    )
    launch(
        "rotary_embedding",
        (queries.dtype, positions.dtype, table.dtype, has_norm),
        as_tokens("queries", queries, positions, head_size),
        None if keys is None else as_tokens("keys", keys, positions, head_size),
        head_size,
        flat(positions),
        table,
        pairing == "adjacent",
        query_weight,
        key_weight,
        epsilon,
        one_plus,
    )
