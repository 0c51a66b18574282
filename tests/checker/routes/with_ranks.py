"""NCCL and symmetric memory between Triton kernels.

usage: torchrun --nproc-per-node N with_ranks.py CASE...
"""

import os
import sys
import time

import torch
import torch.distributed as distributed
import torch.distributed._symmetric_memory as symmetric_memory
import triton
import triton.language as tl

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
NEXT, PREVIOUS = (RANK + 1) % RANKS, (RANK - 1) % RANKS
SIZE = tl.constexpr(128)
TOTAL = RANKS * (RANKS + 1) // 2


@triton.jit
def fill(out, first):
    """Each part of SIZE elements gets a value of its own."""
    tl.store(out + tl.program_id(0) * SIZE + tl.arange(0, SIZE), first + 100 * tl.program_id(0))  # fills


@triton.jit
def add_up(out, values):
    part = tl.load(values + tl.program_id(0) * SIZE + tl.arange(0, SIZE))  # adds up
    tl.store(out + tl.program_id(0), tl.sum(part) / SIZE)


@triton.jit
def sum_of_peers(out, buffers, ranks):
    total = tl.zeros([SIZE], tl.float32)
    for rank in range(ranks):
        total += tl.load(tl.load(buffers + rank).to(tl.pointer_type(tl.float32)) + tl.arange(0, SIZE))  # sums
    tl.store(out + tl.arange(0, SIZE), total)


@triton.jit
def pass_on(out, own, own_flag, following, following_flag, value):
    tl.store(following + tl.arange(0, SIZE), value)
    tl.debug_barrier()
    tl.atomic_xchg(following_flag, 1, sem="release", scope="sys")
    while tl.atomic_cas(own_flag, 1, 0, sem="acquire", scope="sys") != 1:
        pass
    tl.debug_barrier()
    tl.store(out + tl.arange(0, SIZE), tl.load(own + tl.arange(0, SIZE)))


def empty(parts=1):
    return torch.empty(parts * SIZE.value, device="cuda")


def own_values(parts=1):
    values = empty(parts)
    fill[(parts,)](values, RANK + 1)
    return values


def expect(values, *parts):
    means = torch.empty(len(parts), device="cuda")
    add_up[(len(parts),)](means, values)
    assert means.tolist() == list(parts), f"rank {RANK} has {means.tolist()} and not {parts}"


def collectives():
    for operation, result in ("SUM", TOTAL), ("MAX", RANKS), ("MIN", 1), ("AVG", TOTAL / RANKS):
        for dtype in torch.float32, torch.bfloat16:
            values = own_values().to(dtype)
            distributed.all_reduce(values, getattr(distributed.ReduceOp, operation))
            expect(values.float(), result)
    distributed.all_gather_into_tensor(gathered := empty(RANKS), own_values())
    expect(gathered, *range(1, RANKS + 1))
    gathered = own_values().repeat(RANKS)
    distributed.all_gather_into_tensor(gathered, gathered.chunk(RANKS)[RANK])
    expect(gathered, *range(1, RANKS + 1))
    values = own_values(RANKS)
    distributed.reduce_scatter_tensor(share := values.chunk(RANKS)[RANK], values)
    expect(share, TOTAL + 100 * RANK * RANKS)
    distributed.all_to_all_single(swapped := empty(RANKS), own_values(RANKS))
    expect(swapped, *(100 * RANK + each + 1 for each in range(RANKS)))
    distributed.broadcast(values := own_values(), 1)
    expect(values, 2)
    distributed.reduce(values := own_values(), 1)
    expect(values, TOTAL if RANK == 1 else RANK + 1)
    distributed.all_gather_object(ranks := [None] * RANKS, RANK)
    assert ranks == list(range(RANKS))
    distributed.barrier()


def ring(is_in_place=False):
    sending = distributed.P2POp(distributed.isend, own_values(), NEXT)
    receiving = distributed.P2POp(distributed.irecv, sending.tensor if is_in_place else empty(), PREVIOUS)
    for work in distributed.batch_isend_irecv([sending, receiving]):  # shifts
        work.wait()
    expect(receiving.tensor, PREVIOUS + 1)


def ring_in_place():
    ring(is_in_place=True)


def pairs():
    own_pair, _ = distributed.new_subgroups(2)
    distributed.all_reduce(values := own_values(), group=own_pair)
    expect(values, RANK + (RANK ^ 1) + 2)


def graph():
    values, captured = own_values(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        distributed.all_reduce(values)
    for replays in range(3):
        captured.replay()
        expect(values, TOTAL * RANKS**replays)


def awaited():
    distributed.all_reduce(values := own_values(), async_op=True).wait()
    expect(values, TOTAL)


def not_awaited():
    work = distributed.all_reduce(values := own_values(), async_op=True)
    add_up[(1,)](empty(), values)
    work.wait()


def new_symmetric():
    own = symmetric_memory.empty(SIZE.value, device="cuda")
    return own, symmetric_memory.rendezvous(own, distributed.group.WORLD)


def symmetric(has_closing_barrier=True):
    own, handle = new_symmetric()
    buffers, sums = torch.tensor(handle.buffer_ptrs, device="cuda"), empty(2).view(2, -1)
    for step, each in enumerate(sums):
        fill[(1,)](own, RANK + 1 + step)
        handle.barrier()
        sum_of_peers[(1,)](each, buffers, RANKS)
        if has_closing_barrier:
            handle.barrier()
    handle.barrier()
    if has_closing_barrier:
        expect(sums, TOTAL, TOTAL + RANKS)


def without_closing_barrier():
    symmetric(has_closing_barrier=False)


def signals():
    own, handle = new_symmetric()
    following = handle.get_buffer(NEXT, own.shape, own.dtype)
    fill[(1,)](following, RANK + 1)
    handle.put_signal(NEXT, channel=1)
    handle.wait_signal(PREVIOUS, channel=1)
    expect(own, PREVIOUS + 1)
    handle.barrier()
    own_flag, following_flag = (handle.get_signal_pad(each, (1,), torch.int32, 64) for each in (RANK, NEXT))
    pass_on[(1,)](values := empty(), own, own_flag, following, following_flag, RANK + 10)
    expect(values, PREVIOUS + 10)
    handle.barrier()


def mismatch():
    if RANK == 0:
        distributed.all_reduce(own_values())  # reduces
    else:
        distributed.broadcast(own_values(), 1)  # broadcasts


def failure():
    values = own_values()
    distributed.barrier()
    if RANK == 0:
        distributed.all_reduce(values)  # waits
        torch.cuda.synchronize()
    else:
        # Or else torchrun might end rank 0 before it waits.
        time.sleep(2)
        os.abort()


if __name__ == "__main__":
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    distributed.init_process_group("nccl", device_id=torch.cuda.current_device())
    for case in sys.argv[1:]:
        globals()[case]()
    torch.cuda.synchronize()
    distributed.destroy_process_group()
    print(f"rank {RANK} is right", flush=True)
