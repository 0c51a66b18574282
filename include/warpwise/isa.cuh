// One thin function per instruction, and the only asm. Internal: these names may change in any release.
#pragma once

#include <warpwise/isa/ptx/access.cuh>
#include <warpwise/isa/ptx/address.cuh>
#include <warpwise/isa/ptx/barrier.cuh>
#include <warpwise/isa/ptx/bulk.cuh>
#include <warpwise/isa/ptx/float.cuh>
#include <warpwise/isa/ptx/grid.cuh>
#include <warpwise/isa/ptx/integer.cuh>
#include <warpwise/isa/ptx/registers.cuh>
#include <warpwise/isa/ptx/warp.cuh>
