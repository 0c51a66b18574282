// Values and signals between blocks and between devices. For NVIDIA GPUs.
#pragma once

#include <warpwise/exchange/cluster_messages.cuh>
#include <warpwise/exchange/multimem.cuh>
#include <warpwise/exchange/packets.cuh>
#include <warpwise/exchange/peer_barrier.cuh>
#include <warpwise/exchange/published.cuh>
#include <warpwise/warpwise.cuh>
