"""Only one configuration races, which need not be the winner. It prints how often the tuned kernel ran."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"step": each}) for each in (1, 0, 2)], key=[], cache_results=True)
@triton.jit
def number_programs(out, runs, step: tl.constexpr):
    tl.atomic_add(runs, 1 - tl.program_id(0))
    tl.store(out + tl.program_id(0) * step, tl.program_id(0))  # races


out, runs = torch.zeros(4, dtype=torch.int32, device="cuda"), torch.zeros(2, dtype=torch.int32, device="cuda")
number_programs[(2,)](out, runs)
low, high = triton.testing.do_bench(lambda: number_programs[(1,)](out, runs[1:]), quantiles=(0.2, 0.8))
assert low == high > 0
print(runs[0].item())
