#pragma once

#include <cstddef>

namespace warpwise {

/// Device memory that a launcher may use as it likes, aligned to 16 bytes. It needs no initialising.
struct workspace {
  void* data = nullptr;   ///< Its start.
  std::size_t bytes = 0;  ///< Its size.
};

}  // namespace warpwise
