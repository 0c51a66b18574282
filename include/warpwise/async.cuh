// Memory operations that go on while the thread does.
#pragma once

#include <warpwise/async/prefetch.cuh>
