// One thin function per instruction, and the only asm. Internal: these names may change in any release.
#pragma once

#include <warpwise/isa/host.cuh>
#include <warpwise/isa/operands.cuh>

#if WARPWISE_DETAIL_AMD
#include <warpwise/isa/amdgpu/absent.cuh>
#include <warpwise/isa/amdgpu/access.cuh>
#include <warpwise/isa/amdgpu/arithmetic.cuh>
#include <warpwise/isa/amdgpu/conversion.cuh>
#include <warpwise/isa/amdgpu/hardware.cuh>
#include <warpwise/isa/amdgpu/wave.cuh>
#else
#include <warpwise/isa/ptx/access.cuh>
#include <warpwise/isa/ptx/address.cuh>
#include <warpwise/isa/ptx/async_copy.cuh>
#include <warpwise/isa/ptx/barrier.cuh>
#include <warpwise/isa/ptx/bulk.cuh>
#include <warpwise/isa/ptx/cluster.cuh>
#include <warpwise/isa/ptx/float.cuh>
#include <warpwise/isa/ptx/grid.cuh>
#include <warpwise/isa/ptx/integer.cuh>
#include <warpwise/isa/ptx/launch_control.cuh>
#include <warpwise/isa/ptx/mbarrier.cuh>
#include <warpwise/isa/ptx/ordered.cuh>
#include <warpwise/isa/ptx/registers.cuh>
#include <warpwise/isa/ptx/warp.cuh>
#endif
