"""usage: with_cute.py racy|careful. CuTe DSL's host code writes the tensor maps itself."""

import sys

import cutlass
import torch
from cutlass import cute
from cutlass.cute.nvgpu import cpasync
from cutlass.cute.runtime import from_dlpack

IS_CAREFUL = sys.argv[1] == "careful"


def whole_tile(atom, shared, tensor):
    return cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(shared, 0, 2), cute.group_modes(tensor, 0, 2)
    )


@cute.kernel
def rotate_values(load: cute.CopyAtom, source: cute.Tensor, store: cute.CopyAtom, target: cute.Tensor):
    memory = cutlass.memory.SmemAllocator()
    staged = memory.allocate_tensor(cutlass.Int32, cute.make_layout((2, 32), stride=(32, 1)), 128)
    barrier = memory.allocate_array(cutlass.Int64, 1)
    lane, _, _ = cute.arch.thread_idx()
    with cute.arch.elect_one():
        cute.arch.mbarrier_init(barrier, 1)
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, 256)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()
    cute.copy(load, *reversed(whole_tile(load, staged, source)), tma_bar_ptr=barrier)
    cute.arch.mbarrier_wait(barrier, 0)
    upper, lower = staged[(lane + 1) // 32, (lane + 1) % 32], staged[1 - (lane + 1) // 32, (lane + 1) % 32]
    if cutlass.const_expr(IS_CAREFUL):
        cute.arch.sync_threads()
    staged[0, lane], staged[1, lane] = upper, lower  # races
    cute.arch.fence_view_async_shared()
    cute.arch.sync_threads()
    cute.copy(store, *whole_tile(store, staged, target))
    cute.arch.cp_async_bulk_commit_group()
    cute.arch.cp_async_bulk_wait_group(0, read=True)


@cute.jit
def launch(given: cute.Tensor, result: cute.Tensor):
    layout = cute.make_layout((2, 32), stride=(32, 1))
    load, source = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileG2SOp(), given, layout, (2, 32))
    store, target = cpasync.make_tiled_tma_atom(cpasync.CopyBulkTensorTileS2GOp(), result, layout, (2, 32))
    rotate_values(load, source, store, target).launch(grid=(1, 1, 1), block=(32, 1, 1))


given = torch.arange(64, dtype=torch.int32, device="cuda").view(2, 32)
result = torch.empty_like(given)
launch(from_dlpack(given, 16), from_dlpack(result, 16))
assert cutlass.utils.HardwareInfo().get_max_active_clusters(2) == 8
print(result[0, 0].item(), result[1, 31].item())
