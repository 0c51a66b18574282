#pragma once

#include <warpwise/group/adapt.cuh>
#include <warpwise/group/block.cuh>
#include <warpwise/group/cluster.cuh>
#include <warpwise/group/group.cuh>
#include <warpwise/group/lanes.cuh>
