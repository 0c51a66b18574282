// Quantisation to fp8, with a scale for each group of a row's values.
#pragma once

#include <algorithm>

#include <warpwise/kernels/divisor.cuh>
#include <warpwise/kernels/matrix_checks.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise {

/// How many values of a row share a scale.
inline constexpr int fp8_group_size = 128;

namespace detail {

inline constexpr int quantize_threads = 256;
inline constexpr int lanes_per_group = 16;
inline constexpr int groups_per_block = quantize_threads / lanes_per_group;

/// Keeps the scale of a group of zeros from being zero.
inline constexpr float least_magnitude = 1e-10F;

template <class Fp8>
inline constexpr float largest_fp8 = is_same<Fp8, __nv_fp8_e4m3> ? 448 : 57344;

template <class Fp8, class T>
struct quantization {
  matrix<Fp8> out;
  matrix<float> scales;
  matrix<const T> in;
  divisor groups_per_row;
};

/// The groups of all rows are one flat list. A group's lanes hold it in pieces of Width values.
template <class Fp8, class T, int Width>
__global__ void __launch_bounds__(quantize_threads) quantize_groups(const quantization<Fp8, T> job) {
  constexpr int step = lanes_per_group * Width, pieces = fp8_group_size / step;
  const lanes<lanes_per_group> team{whole_warp};
  const unsigned flat = blockIdx.x * groups_per_block + threadIdx.x / lanes_per_group;
  const unsigned row = job.groups_per_row.divide(flat), group = flat - row * job.groups_per_row.value();
  const unsigned column = group * fp8_group_size + threadIdx.x % lanes_per_group * Width;
  const int left = row < job.in.rows ? static_cast<int>(job.in.columns - column) : 0;
  dependency_wait();
  dependency_trigger();

  const T* from = job.in.row(row) + column;
  vec<float, Width> values[pieces];
  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i)
    values[i] = convert<float>(load_vec_or<Width>(i * step < left, from + i * step, T{}, space::global));

  float magnitude = least_magnitude;
  WARPWISE_UNROLL
  for (const auto& piece : values) {
    WARPWISE_UNROLL
    for (const float x : piece) magnitude = fmaxf(magnitude, fabsf(x));
  }
  const float scale = reduce(team, magnitude, op::max) * (1 / largest_fp8<Fp8>);
  const float inverse = __frcp_rn(scale);
  store_if(team.rank() == 0 && left > 0, job.scales.row(row) + group, scale, space::global);

  Fp8* to = job.out.row(row) + column;
  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) {
    WARPWISE_UNROLL
    for (float& x : values[i]) x *= inverse;
    store_if(i * step < left, to + i * step, convert<Fp8>(values[i]), space::global);
  }
}

template <int Width, class Fp8, class T>
status launch_quantization(quantization<Fp8, T> job, const launch_config& config) {
  constexpr int64_t max_groups_per_launch = 1 << 30;
  const int64_t groups_per_row = job.scales.columns;
  for (int64_t left = job.in.rows; left > 0; left -= job.in.rows) {
    job.in.rows = min(left, max_groups_per_launch / groups_per_row);
    const status result = launch_blocks(divide_up(job.in.rows * groups_per_row, groups_per_block), config,
                                        quantize_groups<Fp8, T, Width>, job);
    if (!result.ok()) return result;
    job.out.data = job.out.row(job.in.rows);
    job.scales.data = job.scales.row(job.in.rows);
    job.in.data = job.in.row(job.in.rows);
  }
  return {};
}

}  // namespace detail

/// For each 128 values of a row, the last group being shorter if need be: `scale = max(|in|, 1e-10) / largest`, where the largest
/// fp8 is 448 for e4m3, and `out = in * (1 / scale)`, rounded to nearest. NaN stays NaN and leaves the scale alone.
template <class Fp8, class T>
status quantize_fp8(const matrix<Fp8>& out, const matrix<float>& scales, const matrix<T>& in,
                    cudaStream_t stream, const kernel_options& options = {}) {
  using namespace detail;
  static_assert(is_one_of<Fp8, __nv_fp8_e4m3, __nv_fp8_e5m2>,
                "warpwise: quantize_fp8 writes __nv_fp8_e4m3 or __nv_fp8_e5m2");
  require_float_elements<T>();
  quantization<Fp8, remove_cv<T>> job{out, scales, in, {}};
  const status checked = first_error(
      {check_matrix(out), check_matrix(scales), check_matrix(job.in), check_same_shape(out, in),
       check_row_length(in),
       require_that(scales.rows == in.rows && scales.columns == divide_up(in.columns, fp8_group_size),
                    "there is not one scale for every 128 values of each row")});
  if (!checked.ok() || in.rows == 0 || in.columns == 0) return checked;

  job.groups_per_row = divisor(static_cast<std::uint32_t>(scales.columns));
  const launch_config config = config_for(quantize_threads, stream, options);
  constexpr int width = 16 / sizeof(T);
  return is_in_pieces(in, 16) && is_in_pieces(out, width) ? launch_quantization<width>(job, config)
                                                          : launch_quantization<1>(job, config);
}

}  // namespace warpwise
