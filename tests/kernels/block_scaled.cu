#include "kernels/block_scaled.hpp"

namespace test {
namespace {

int rounded_up(int count, int step) { return (count + step - 1) / step * step; }

struct narrow_facts {
  int mantissa_bits;
  int least_exponent;
  double largest;
};

narrow_facts facts_of(narrow_type type) {
  if (type == narrow_type::e2m1) return {1, 0, 6};
  return type == narrow_type::e4m3 ? narrow_facts{3, -6, 448} : narrow_facts{2, -14, 57344};
}

double nearest_in(narrow_type type, double x) {
  const auto [mantissa_bits, least_exponent, largest] = facts_of(type);
  const double bounded = std::clamp(x, -largest, largest),
               step = std::ldexp(1, std::max(std::ilogb(bounded), least_exponent) - mantissa_bits);
  return std::nearbyint(bounded / step) * step;
}

template <class Fp8>
double fp8_with(std::uint8_t bits) {
  Fp8 value;
  value.__x = bits;
  return static_cast<double>(value);
}

}  // namespace

block_scaled_bytes::block_scaled_bytes(narrow_type type, block_format format, const shape& s,
                                       warpwise::block_layout layout, int experts)
    : type_(type),
      format_(format),
      shape_(s),
      layout_(layout),
      block_size_(format == block_format::nvfp4 ? 16
                  : format == block_format::mx  ? 32
                                                : 128),
      blocks_(rounded_up(s.columns, block_size_) / block_size_),
      padded_blocks_(layout == warpwise::block_layout::tiled ? rounded_up(blocks_, 4) : blocks_),
      padded_rows_(layout == warpwise::block_layout::tiled && format != block_format::packed
                       ? rounded_up(s.rows, 128)
                       : s.rows),
      expert_rows_(s.rows / experts),
      row_bytes_(type == narrow_type::e2m1 ? s.columns / 2 : s.columns),
      values_(s.out.offset + s.rows * (row_bytes_ + s.out.gap)),
      scales_(padded_rows_ * padded_blocks_) {}

std::size_t block_scaled_bytes::place_of_scale(int row, int block) const {
  const int words = padded_blocks_ / 4;
  if (format_ == block_format::packed)
    return ((row / expert_rows_ * words + block / 4) * expert_rows_ + row % expert_rows_) * 4 + block % 4;
  if (layout_ == warpwise::block_layout::row_major) return row * blocks_ + block;
  return (((row / 128 * words + block / 4) * 32 + row % 32) * 4 + row % 128 / 32) * 4 + block % 4;
}

double block_scaled_bytes::scale_for(double magnitude) const {
  const double scale =
      std::max(magnitude, format_ == block_format::packed ? 1e-10 : 0) / facts_of(type_).largest;
  if (format_ == block_format::nvfp4)
    return nearest_in(narrow_type::e4m3, scale * global_scale) / global_scale;
  return std::exp2(std::clamp(std::ceil(std::log2(scale)), -127.0, 127.0));
}

double block_scaled_bytes::decode_scale(std::uint8_t bits) const {
  if (format_ == block_format::nvfp4) return fp8_with<__nv_fp8_e4m3>(bits) / global_scale;
  return bits == 255 ? nan : std::ldexp(1, bits - 127);
}

double block_scaled_bytes::decode_value(const std::uint8_t* row, int column) const {
  if (type_ == narrow_type::e4m3) return fp8_with<__nv_fp8_e4m3>(row[column]);
  if (type_ == narrow_type::e5m2) return fp8_with<__nv_fp8_e5m2>(row[column]);
  constexpr double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const int bits = row[column / 2] >> (column % 2 * 4);
  return ((bits & 8) != 0 ? -1 : 1) * magnitudes[bits & 7];
}

double block_scaled_bytes::nearest(double x) const { return nearest_in(type_, x); }

void block_scaled_bytes::expect(const doubles& exact, double absolute_error,
                                const std::vector<bool>& is_skipped) const {
  const bytes values = values_.read(), scales = scales_.read();
  bytes written = values;
  for (int row = 0; row < padded_rows_; ++row) {
    const bool skips = !is_skipped.empty() && is_skipped[row];
    const std::size_t row_start = shape_.out.offset + row * (row_bytes_ + shape_.out.gap);
    if (row < shape_.rows && !skips) std::fill_n(&written[row_start], row_bytes_, untouched);
    for (int block = 0; block < padded_blocks_; ++block) {
      const std::uint8_t bits = scales[place_of_scale(row, block)];
      if (skips || row >= shape_.rows || block >= blocks_) {
        ASSERT_EQ(bits, skips ? untouched : 0) << "row " << row << ", block " << block;
        continue;
      }
      const double* own = &exact[std::size_t{1} * row * shape_.columns];
      const int first = block * block_size_, end = std::min(first + block_size_, shape_.columns);
      const double scale = decode_scale(bits);
      double magnitude = 0;
      for (int i = first; i < end; ++i)
        if (format_ != block_format::packed || std::isfinite(own[i]))
          magnitude = std::isnan(own[i]) ? nan : std::max(magnitude, std::abs(own[i]));
      ASSERT_EQ(std::isnan(scale), std::isnan(magnitude)) << "row " << row << ", block " << block;
      if (std::isnan(magnitude)) continue;
      ASSERT_GE(scale, scale_for(magnitude * (1 - 4e-6) - absolute_error))
          << "row " << row << ", block " << block;
      ASSERT_LE(scale, scale_for(magnitude * (1 + 4e-6) + absolute_error))
          << "row " << row << ", block " << block;
      for (int i = first; i < end; ++i) {
        const double value = decode_value(&values[row_start], i),
                     error = std::isinf(own[i]) ? 0 : std::abs(own[i]) * 4e-6 + absolute_error;
        const bool is_right = std::isnan(own[i]) ? std::isnan(value)
                              : scale == 0       ? value == 0
                                                 : value >= nearest((own[i] - error) / scale) &&
                                                       value <= nearest((own[i] + error) / scale);
        ASSERT_TRUE(is_right) << "row " << row << ", column " << i << " is " << value << ", for "
                              << own[i] / scale;
      }
    }
  }
  EXPECT_TRUE(same(written, bytes(written.size(), untouched))) << "outside the rows";
}

}  // namespace test
