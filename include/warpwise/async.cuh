#pragma once

#include <warpwise/async/bulk.cuh>
#include <warpwise/async/copy_async.cuh>
#include <warpwise/async/pipeline.cuh>
#include <warpwise/async/ring.cuh>
