// The memory that a system call touches, for the calls that cannot simply be made again after they have met a closed
// page, because they have moved some of their data by then, or have consumed something.
#pragma once

#include <optional>

#include "host/span_set.hpp"
#include "host/system_hooks.hpp"

namespace checker::host {

enum class buffer_use {
  /// Data that the call reads from memory, and data that it writes there.
  source,
  target,
  /// Such as an address or a status.
  other,
};

/// A plain function, since it is called inside malloc too.
using buffer_visitor = void (*)(void* context, byte_span bytes, buffer_use use);

/// Before the call, it visits all that the call may touch. Given the result, it visits only the data that was moved.
void for_each_buffer(const system_call& call, std::optional<long> result, buffer_visitor visit,
                     void* context);

}  // namespace checker::host
