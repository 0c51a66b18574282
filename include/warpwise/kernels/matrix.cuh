// A former path, which still gives the public names that it gave.
#pragma once

#include <warpwise/host/matrix.cuh>
