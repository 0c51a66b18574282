"""What rest_of_step.py times of a mixture of experts: DeepSeek-V3's sorting and summing."""

import torch
from output_checks import agree
from step_job import Job
from torch import Tensor

ops = torch.ops.warpwise
EXPERTS, KEPT, COLUMNS, BLOCK = 256, 8, 7168, 64
TOKENS = (1, 64, 2048, 16384)


def choices(tokens: int, device: str) -> list[Tensor]:
    """Some experts are chosen more often than others, as in a real model."""
    scores = torch.randn(tokens, EXPERTS, device=device) + torch.randn(EXPERTS, device=device) / 2
    return [scores.topk(KEPT).indices.int()]


def is_aligned(outputs: list[Tensor], experts: Tensor) -> bool:
    """The outputs are each row's assignment and each block's expert. An expert's rows may be in any order."""
    assignments, block_experts = outputs
    flat, count = experts.flatten(), experts.numel()
    blocks = (flat.bincount(minlength=EXPERTS) + BLOCK - 1) // BLOCK
    expected = torch.arange(EXPERTS, device=flat.device).repeat_interleave(blocks)
    used = assignments[: len(expected) * BLOCK]
    is_real = used != count
    return bool(
        torch.equal(block_experts[: len(expected)].long(), expected)
        and torch.equal(used[is_real].sort().values.long(), torch.arange(count, device=flat.device))
        and torch.equal(flat[used[is_real]].long(), expected.repeat_interleave(BLOCK)[is_real])
    )


def expert_rows(tokens: int, device: str) -> list[Tensor]:
    """The experts' rows, each assignment's place among them, the weights, and the shared expert's rows."""
    rows, shared = (
        torch.randn(count, COLUMNS, dtype=torch.bfloat16, device=device) for count in (tokens * KEPT, tokens)
    )
    places = choices(tokens, device)[0].flatten().argsort(stable=True).argsort().int().view(tokens, KEPT)
    return [rows, places, torch.rand(tokens, KEPT, device=device), shared]


def combine(rows: Tensor, places: Tensor, weights: Tensor, shared: Tensor) -> Tensor:
    total = shared.float()
    for choice in range(KEPT):
        total = total + weights[:, choice, None] * rows[places[:, choice]]
    return total


JOBS = {
    "moe_align": Job(
        choices, lambda experts: ops.moe_align(experts, EXPERTS, BLOCK)[1:3], is_aligned, TOKENS
    ),
    "moe_combine": Job(
        expert_rows,
        lambda *inputs: ops.moe_combine(*inputs, constant=True),
        lambda outputs, *inputs: agree(outputs[0], combine(*inputs), absolute=1e-5),
        TOKENS,
        is_like_a_copy=True,
    ),
}
