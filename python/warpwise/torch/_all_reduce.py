"""The size of an all-reduce's workspace. It follows kernels/detail/all_reduce_layout.cuh of the headers."""

import torch

MOST_RANKS = 8
MOST_ROWS_AT_ONCE = 128
PIECE_BYTES = 16
# The faults have 128 bytes. Each signature has a round of 4 bytes, and two packets of 16.
HEADER_BYTES = 128 + MOST_ROWS_AT_ONCE * MOST_RANKS * (4 + 2 * 16)


def all_reduce_workspace_bytes(ranks: int, rows: int, columns: int, dtype: torch.dtype) -> int:
    """The size of a workspace through which `rows` rows of that type pass at once, or at most 128.

    It serves calls with any number of rows, as long as one row fits.
    """
    if dtype not in (torch.bfloat16, torch.float16, torch.float32):
        raise TypeError(f"warpwise: dtype must be float32 or float16 or bfloat16, not {dtype}")
    if not 2 <= ranks <= MOST_RANKS:
        raise ValueError(f"warpwise: an all-reduce takes 2 to {MOST_RANKS} ranks, not {ranks}")
    if not 0 <= columns <= 2**30:
        raise ValueError(f"warpwise: a row has 0 to 2^30 columns, not {columns}")
    pieces: int = (columns * dtype.itemsize + PIECE_BYTES - 1) // PIECE_BYTES
    # For each peer a slot has two copies, and two packets that are twice as large. It also has two rounds.
    slot_bytes = (ranks - 1) * 6 * PIECE_BYTES + 8
    return HEADER_BYTES + min(max(rows, 1), MOST_ROWS_AT_ONCE) * pieces * slot_bytes
