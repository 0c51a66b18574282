#pragma once

#include <string>

namespace checker::device {

/// Why a request fails. Each interface has its own numbers for these.
enum class error {
  none,
  invalid_value,
  out_of_memory,
  not_initialised,
  invalid_pitch,
  invalid_symbol,
  invalid_direction,
  missing_configuration,
  invalid_function,
  no_device,
  invalid_device,
  invalid_context,
  context_destroyed,
  file_not_found,
  invalid_handle,
  illegal_state,
  not_found,
  not_ready,
  illegal_address,
  peer_already_enabled,
  peer_not_enabled,
  assertion,
  already_registered,
  not_registered,
  launch_failed,
  out_of_resources,
  cooperative_too_large,
  not_supported,
  capture_unsupported,
  capture_invalidated,
  capture_merge,
  capture_unmatched,
  capture_unjoined,
  capture_isolation,
  capture_implicit,
  capture_wrong_thread,
  captured_event,
  graph_update_failed,
  invalid_cluster_size,
};

/// Ends a request that a GPU would reject too.
struct failure {
  error cause;
  /// For the report, where the error's name does not say enough.
  std::string reason = {};
};

inline void require(bool condition, error otherwise = error::invalid_value, const char* reason = "") {
  if (!condition) throw failure{otherwise, reason};
}

}  // namespace checker::device
