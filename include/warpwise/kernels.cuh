// Ready kernels and their host launchers.
#pragma once

#include <warpwise/kernels/all_reduce.cuh>
#include <warpwise/kernels/append_to_cache.cuh>
#include <warpwise/kernels/decode_layers.cuh>
#include <warpwise/kernels/gated_activation.cuh>
#include <warpwise/kernels/gather_scatter.cuh>
#include <warpwise/kernels/integers.cuh>
#include <warpwise/kernels/layer_norm.cuh>
#include <warpwise/kernels/linear.cuh>
#include <warpwise/kernels/merge_attention.cuh>
#include <warpwise/kernels/moe_activation.cuh>
#include <warpwise/kernels/moe_align.cuh>
#include <warpwise/kernels/moe_combine.cuh>
#include <warpwise/kernels/moe_scatter.cuh>
#include <warpwise/kernels/paged_attention.cuh>
#include <warpwise/kernels/quantize_fp8.cuh>
#include <warpwise/kernels/rms_norm.cuh>
#include <warpwise/kernels/rotary_embedding.cuh>
#include <warpwise/kernels/route_grouped.cuh>
#include <warpwise/kernels/rows.cuh>
#include <warpwise/kernels/sample.cuh>
#include <warpwise/kernels/softmax.cuh>
#include <warpwise/kernels/top_k.cuh>
#include <warpwise/kernels/topk_softmax.cuh>
#include <warpwise/kernels/transpose.cuh>
#include <warpwise/kernels/verify_draft.cuh>
