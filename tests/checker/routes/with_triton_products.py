"""Triton's products on Blackwell's tensor cores, beside products on the host."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def tile(matrix, rows, first, ROW: tl.constexpr, COUNT: tl.constexpr):
    return tl.load(matrix + rows[:, None] * ROW + first + tl.arange(0, COUNT)[None, :])


@triton.jit
def multiply(out, a, b, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, columns = tl.arange(0, M), tl.arange(0, N)
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, K, 64):
        total = tl.dot(tile(a, rows, k, K, 64), tile(b, k + tl.arange(0, 64), 0, N, N), total)
    tl.store(out + rows[:, None] * N + columns[None, :], total)


@triton.jit
def multiply_scaled(
    out, a, a_scales, b, b_scales, FORMAT: tl.constexpr, BYTES: tl.constexpr, SCALES: tl.constexpr
):
    rows = tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for step in range(2):
        total = tl.dot_scaled(
            tile(a, rows, step * BYTES, 2 * BYTES, BYTES),
            tile(a_scales, rows, step * SCALES, 2 * SCALES, SCALES),
            FORMAT,
            tile(b, rows, step * BYTES, 2 * BYTES, BYTES).T,
            tile(b_scales, rows, step * SCALES, 2 * SCALES, SCALES),
            FORMAT,
            total,
        )
    tl.store(out + rows[:, None] * 128 + rows[None, :], total)


@triton.jit
def multiply_by_descriptors(out, a, b):
    total = tl.zeros((128, 128), tl.float32)
    for k in range(0, 256, 64):
        total = tl.dot(a.load([0, k]), b.load([0, k]).T, total)
    rows = tl.arange(0, 128)
    tl.store(out + rows[:, None] * 128 + rows[None, :], total)


def check_descriptors():
    a, b = torch.randint(-3, 4, (2, 128, 256)).float()
    out = torch.empty(128, 128, device="cuda")
    multiply_by_descriptors[(1,)](
        out, *(TensorDescriptor.from_tensor(x.half().cuda(), [128, 64]) for x in (a, b))
    )
    assert torch.equal(out.cpu(), a @ b.T)


def check_plain(m, n, dtype):
    a, b = (torch.randint(-3, 4, shape).float() for shape in ((m, 256), (256, n)))
    out = torch.empty(m, n, device="cuda")
    kernel = multiply[(1,)](out, a.to(dtype).cuda(), b.to(dtype).cuda(), m, n, 256, num_stages=2)
    assert "tcgen05.mma" in kernel.asm["ptx"]
    assert torch.equal(out.cpu(), a @ b), (m, n, dtype)


def scaled_factor(form, block):
    """Its values, its bytes and its scales' bytes."""
    codes = torch.randint(0, 16, (128, 256))
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
    packed = (
        (codes[:, ::2] + 16 * codes[:, 1::2]).byte() if form == "e2m1" else values.to(torch.float8_e4m3fn)
    )
    powers = torch.randint(-1, 2, (128, 256 // block))
    scales = (powers + 127).byte() if block == 32 else (2.0**powers).to(torch.float8_e4m3fn)
    return values * (2.0**powers).repeat_interleave(block, 1), packed.cuda(), scales.cuda()


def check_scaled(form, block):
    (a, *for_a), (b, *for_b) = scaled_factor(form, block), scaled_factor(form, block)
    out = torch.empty(128, 128, device="cuda")
    kernel = multiply_scaled[(1,)](out, *for_a, *for_b, form, for_a[0].shape[1] // 2, 128 // block)
    assert "block_scale" in kernel.asm["ptx"]
    assert torch.equal(out.cpu(), a @ b.T), (form, block)


torch.manual_seed(0)
check_plain(64, 64, torch.float16)
check_plain(128, 128, torch.bfloat16)
check_plain(128, 64, torch.float32)
check_plain(128, 128, torch.float8_e4m3fn)
check_descriptors()
check_scaled("e4m3", 32)
check_scaled("e2m1", 32)
check_scaled("e2m1", 16)
print("all are right")
