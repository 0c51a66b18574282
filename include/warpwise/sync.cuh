// Waiting for other threads and launches.
#pragma once

#include <warpwise/sync/dependency.cuh>
