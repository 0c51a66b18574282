"""Prints the seconds that one Triton product of 512 cubed takes.

Run it under warpwise-check, with --arch 90 or 100.
"""

import time

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE, TILE, STEP = 512, 128, 64


@triton.jit  # type: ignore[untyped-decorator]
def multiply(out: tl.tensor_descriptor, a: tl.tensor_descriptor, b: tl.tensor_descriptor, depth: int) -> None:
    row, column = tl.program_id(0) * out.block_shape[0], tl.program_id(1) * out.block_shape[1]
    total = tl.zeros(out.block_shape, tl.float32)
    for k in range(0, depth, a.block_shape[1]):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    out.store([row, column], total.to(tl.float16))


def main() -> None:
    a, b = torch.randint(-1, 2, (2, SIZE, SIZE)).half()
    out = torch.empty(SIZE, SIZE, dtype=torch.half, device="cuda")
    factors = [TensorDescriptor.from_tensor(each.cuda(), [TILE, STEP]) for each in (a, b)]
    times = []
    for _ in range(6):
        start = time.perf_counter()
        kernel = multiply[SIZE // TILE, SIZE // TILE](
            TensorDescriptor.from_tensor(out, [TILE, TILE]), *factors, SIZE
        )
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    if not torch.equal(out.cpu().float(), a.float() @ b.float().T):
        raise SystemExit("the product is wrong")
    instruction = next(each for each in ("tcgen05.mma", "wgmma") if each in kernel.asm["ptx"])
    print(f"{instruction}: {min(times):.3f} s")


if __name__ == "__main__":
    main()
