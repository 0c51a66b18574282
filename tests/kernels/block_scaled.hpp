// An output with scales of one byte, which is checked against values in float64.
#pragma once

#include <warpwise/rowwise/block_scales.cuh>

#include "kernels/device_matrix.hpp"

namespace test {

enum class narrow_type { e2m1, e4m3, e5m2 };
enum class block_format { mx, nvfp4, packed };

/// The memory and the checks, which need no templates.
class block_scaled_bytes {
 public:
  block_scaled_bytes(narrow_type type, block_format format, const shape& s, warpwise::block_layout layout,
                     int experts);

  /// Each scale is the right one, and each value the nearest, but for the error of a computation in f32. The layout's padding is
  /// zero. A row that `is_skipped` must be untouched.
  void expect(const doubles& exact, double absolute_error = 0,
              const std::vector<bool>& is_skipped = {}) const;

  bytes stored_values() const { return values_.read(); }
  bytes stored_scales() const { return scales_.read(); }

  /// Large enough that some scales saturate.
  static constexpr float global_scale = 700;

 protected:
  std::size_t place_of_scale(int row, int block) const;
  /// The scale for that magnitude, divided by the global scale.
  double scale_for(double magnitude) const;
  double decode_scale(std::uint8_t bits) const;
  double decode_value(const std::uint8_t* row, int column) const;
  double nearest(double x) const;

  narrow_type type_;
  block_format format_;
  shape shape_;
  warpwise::block_layout layout_;
  int block_size_, blocks_, padded_blocks_, padded_rows_, expert_rows_, row_bytes_;
  device_buffer<std::uint8_t> values_, scales_;
  device_buffer<float> global_{std::vector<float>{global_scale}};
};

template <class Value, class Scales>
class block_scaled : public block_scaled_bytes {
  static constexpr bool is_nvfp4 = std::is_same_v<Scales, warpwise::nvfp4_scales>,
                        is_mx = std::is_same_v<Scales, warpwise::mx_scales>;

 public:
  explicit block_scaled(const shape& s, warpwise::block_layout layout = {}, int experts = 1)
      : block_scaled_bytes(std::is_same_v<Value, __nv_fp8_e4m3>   ? narrow_type::e4m3
                           : std::is_same_v<Value, __nv_fp8_e5m2> ? narrow_type::e5m2
                                                                  : narrow_type::e2m1,
                           is_nvfp4 ? block_format::nvfp4
                           : is_mx  ? block_format::mx
                                    : block_format::packed,
                           s, layout, experts) {}

  warpwise::matrix<Value> values() const {
    return {reinterpret_cast<Value*>(values_.data() + shape_.out.offset), shape_.rows, row_bytes_,
            row_bytes_ + shape_.out.gap};
  }

  Scales scales() const {
    using element = typename decltype(Scales::values)::element_type;
    auto* first = reinterpret_cast<element*>(scales_.data());
    if constexpr (is_nvfp4 || is_mx) {
      Scales result{layout_ == warpwise::block_layout::tiled
                        ? warpwise::tiled_scales(first, shape_.rows, shape_.columns)
                        : warpwise::matrix{first, shape_.rows, blocks_}};
      result.layout = layout_;
      if constexpr (is_nvfp4) result.global_scale = global_.data();
      return result;
    } else {
      return {{first, shape_.rows / expert_rows_ * padded_blocks_ / 4, expert_rows_}};
    }
  }
};

}  // namespace test
