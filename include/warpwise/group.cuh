// The threads that make a call together, and their barriers.
#pragma once

#include <warpwise/group/block.cuh>
#include <warpwise/group/group.cuh>
#include <warpwise/group/lanes.cuh>
