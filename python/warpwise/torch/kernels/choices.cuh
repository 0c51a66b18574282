// From what the binding passes to the types by which a launcher chooses its weights, its scales and its peers.
#pragma once

#include <cstring>

#include <warpwise/kernels.cuh>

#include "export.cuh"

namespace warpwise::detail::operators {

template <class Run>
status with_indices(const argument& indices, Run run) {
  return indices.element_bytes == 8 ? run(as<matrix<std::int64_t>>(indices)) : run(as<matrix<int>>(indices));
}

/// Plain weights of the input's type have Offset void. All others share one formula for each type.
template <class T, class Offset, class Run>
status with_weights(const argument& weights, bool adds_one, Run run) {
  if constexpr (std::is_void_v<Offset>) {
    return run(as<const T*>(weights));
  } else if constexpr (std::is_same_v<Offset, T>) {
    return weights.data != nullptr ? run(one_plus(as<const T*>(weights))) : run(no_weights);
  } else {
    return adds_one ? run(one_plus(as<const Offset*>(weights))) : run(as<const Offset*>(weights));
  }
}

/// `addresses` is one row in the host's memory, whose length the binding has checked.
inline peer_workspaces peers_of(const argument& workspace, const argument& addresses, int rank) {
  peer_workspaces peers{
      {}, static_cast<std::size_t>(workspace.columns), static_cast<int>(addresses.columns), rank};
  std::memcpy(static_cast<void*>(peers.of_rank), addresses.data, peers.ranks * sizeof(void*));
  return peers;
}

/// An all-reduce has one kernel for all weights of one type.
template <class T, class Weight, class Run>
status with_any_weights(const argument& weights, bool adds_one, Run run) {
  if constexpr (std::is_same_v<Weight, T>) {
    if (weights.data == nullptr) return run(no_weights);
  }
  return adds_one ? run(one_plus(as<const Weight*>(weights))) : run(as<const Weight*>(weights));
}

constexpr scale_rounding rounding_of(bool power_of_two) {
  return power_of_two ? scale_rounding::power_of_two : scale_rounding::none;
}
constexpr gelu_form form_of(bool by_tanh) { return by_tanh ? gelu_form::tanh : gelu_form::erf; }

/// `how` has the rounding as its integer, or NVFP4's global scale as its data.
template <class Scales>
Scales scales_of(const argument& scales, const argument& how, scale_form form) {
  const block_layout layout = form == scale_form::tiled ? block_layout::tiled : block_layout::row_major;
  if constexpr (std::is_same_v<Scales, group_scales>) {
    return {as<matrix<float>>(scales), rounding_of(as<bool>(how)), static_cast<scale_layout>(form)};
  } else if constexpr (std::is_same_v<Scales, matrix<float>>) {
    return as<matrix<float>>(scales);
  } else if constexpr (std::is_same_v<Scales, row_scales>) {
    return {as<float*>(scales), rounding_of(as<bool>(how))};
  } else if constexpr (std::is_same_v<Scales, tensor_scale>) {
    return {as<float*>(scales)};
  } else if constexpr (std::is_same_v<Scales, packed_group_scales>) {
    return {as<matrix<std::int32_t>>(scales)};
  } else if constexpr (std::is_same_v<Scales, mx_scales>) {
    return {as<matrix<ue8m0>>(scales), layout};
  } else {
    return {as<matrix<__nv_fp8_e4m3>>(scales), as<const float*>(how), layout};
  }
}

/// Stands for every kind of scales of f32, where one kernel serves them all.
struct float_scales {};

template <class Scales, class Run>
status with_scales(const argument& scales, const argument& how, scale_form form, Run run) {
  if constexpr (std::is_same_v<Scales, float_scales>) {
    if (form == scale_form::one_for_row) return run(scales_of<row_scales>(scales, how, form));
    if (form == scale_form::given) return run(scales_of<tensor_scale>(scales, how, form));
    return run(scales_of<group_scales>(scales, how, form));
  } else {
    return run(scales_of<Scales>(scales, how, form));
  }
}

}  // namespace warpwise::detail::operators
