#include <warpwise/kernels/gated_activation.cuh>
#include <warpwise/kernels/quantize_fp8.cuh>
#include <warpwise/kernels/rms_norm.cuh>

#include "kernels/block_scaled.hpp"
#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"

namespace ww = warpwise;
using test::block_scaled;
using test::check;
using test::device_matrix;
using test::doubles;

namespace {

using bf16 = __nv_bfloat16;
using fp4 = ww::e2m1x2;
using fp8 = __nv_fp8_e4m3;
using nvfp4 = block_scaled<fp4, ww::nvfp4_scales>;

/// Rows in lanes, warps and batches, aligned or not. The last tile has from 1 to 128 rows, and from 1 to 4 blocks.
std::vector<test::shape> block_shapes() {
  return {{1, 32},
          {2, 64, {1, 0}},
          {31, 96, {}, {1, 3}},
          {32, 128},
          {33, 160, {0, 8}, {8, 8}},
          {127, 32, {3, 1}},
          {128, 64},
          {129, 224},
          {70, 544},
          {1, 7168},
          {3, 2080, {1, 0}},
          {5, 1056, {}, {2, 0}},
          {2, 20000},
          {2, 20032, {1, 1}, {1, 0}}};
}

/// Each run of 16 has its own size, from where NVFP4's scales vanish to where they saturate.
template <class T>
doubles varied_values(const test::shape& s) {
  doubles x = test::random_values<T>(s.size(), s.columns);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::ldexp(x[i], static_cast<int>(i / 16 * 7 % 23) - 19);
  return x;
}

TEST(block_scales, give_nvfp4_of_any_shape_in_both_layouts) {
  std::vector<test::shape> shapes = block_shapes();
  shapes.insert(shapes.end(), {{3, 16}, {40, 16, {1, 0}}, {7, 80}});
  for (const test::shape& s : shapes) {
    SCOPED_TRACE(s);
    const doubles x = varied_values<bf16>(s);
    const device_matrix<bf16> in(s.rows, s.columns, s.in, x);
    for (const auto layout : {ww::block_layout::tiled, ww::block_layout::row_major}) {
      const nvfp4 out(s, layout);
      check(ww::quantize_fp4(out.values(), out.scales(), in.view(), nullptr));
      out.expect(x);
    }
  }
}

TEST(block_scales, give_mxfp8_of_any_shape) {
  for (const test::shape& s : block_shapes()) {
    SCOPED_TRACE(s);
    const doubles x = varied_values<float>(s);
    const device_matrix<float> in(s.rows, s.columns, s.in, x);
    const block_scaled<fp8, ww::mx_scales> out(s);
    check(ww::quantize_fp8(out.values(), out.scales(), in.view(), nullptr));
    out.expect(x);
  }
}

TEST(block_scales, give_mxfp4_after_a_norm) {
  for (const test::shape& s : block_shapes()) {
    SCOPED_TRACE(s);
    const doubles w = test::random_values<bf16>(s.columns, 3);
    const device_matrix<bf16> in(s.rows, s.columns, s.in, test::random_values<bf16>(s.size(), 1)),
        residual(s.rows, s.columns, s.in, test::random_values<bf16>(s.size(), 2)),
        weights(1, s.columns, {}, w);
    const block_scaled<fp4, ww::mx_scales> out(s);
    check(ww::add_rms_norm_fp4(out.values(), out.scales(), residual.view(), in.view(), weights.view().data,
                               1e-3F, nullptr));
    out.expect(test::rms_norm_of(residual.read(), w, 1e-3));
  }
}

TEST(block_scales, are_packed_for_deep_gemm_after_an_activation) {
  for (const auto& [s, experts] :
       {std::pair{test::shape{6, 512}, 1}, {{6, 640}, 3}, {{5, 131, {1, 0}, {1, 1}}, 1}, {{4, 7}, 2}}) {
    SCOPED_TRACE(s);
    const doubles x = test::random_values<bf16>(2 * s.size(), 1);
    doubles exact;
    for (int row = 0; row < s.rows; ++row)
      for (int i = 2 * row * s.columns; i < (2 * row + 1) * s.columns; ++i)
        exact.push_back(x[i] / (1 + std::exp(-x[i])) * x[i + s.columns]);
    const device_matrix<bf16> in(s.rows, 2 * s.columns, s.in, x);
    const block_scaled<fp8, ww::packed_group_scales> out(s, {}, experts);
    check(ww::silu_mul_fp8(out.values(), out.scales(), in.view(), nullptr));
    out.expect(exact);
  }
}

TEST(block_scales, keep_nan_and_take_zeros_and_infinities) {
  const test::shape s{5, 64};
  doubles x = test::random_values<bf16>(s.size(), 1);
  std::fill_n(x.begin(), 64, 0.0);
  x[64 + 17] = test::nan;
  x[128 + 40] = -test::infinity;
  x[192] = 0x1.fep127;
  const device_matrix<bf16> narrow(s.rows, s.columns, {}, x);
  const device_matrix<float> wide(s.rows, s.columns, {}, x);
  const nvfp4 first(s);
  const block_scaled<fp8, ww::mx_scales> second(s);
  check(ww::quantize_fp4(first.values(), first.scales(), narrow.view(), nullptr));
  check(ww::quantize_fp8(second.values(), second.scales(), wide.view(), nullptr));
  first.expect(x);
  second.expect(x);
}

TEST(block_scales, step_up_only_past_the_largest_value) {
  doubles x(96, 0.0);
  x[0] = std::nextafter(448.0F, 0.0F);
  x[32] = 448;
  x[64] = std::nextafter(448.0F, 512.0F);
  const device_matrix<float> in(1, 96, {}, x);
  const block_scaled<fp8, ww::mx_scales> out({1, 96}, ww::block_layout::row_major);
  check(ww::quantize_fp8(out.values(), out.scales(), in.view(), nullptr));
  EXPECT_TRUE(test::same(out.stored_scales(), {127, 127, 128}));
}

struct tripled {
  ww::matrix<fp4> out;
  ww::nvfp4_scales scales;
  ww::matrix<const float> in;

  template <class Row>
  __device__ void operator()(Row row) const {
    row.store_quantized(out, scales, row.load(in) * 3);
  }
};

TEST(block_scales, serve_a_formula_whose_shape_was_not_given_them) {
  for (const test::shape& s : {test::shape{9, 48}, {9, 48, {}, {1, 0}}, {9, 48, {1, 0}}}) {
    SCOPED_TRACE(s);
    doubles x = test::random_values<float>(s.size(), 1, 0.25);
    const device_matrix<float> in(s.rows, s.columns, s.in, x);
    const nvfp4 out(s);
    check(ww::for_each_row(ww::row_shape<float, 64>(s.rows, s.columns).with(in.view()), nullptr,
                           tripled{out.values(), out.scales(), in.view()}));
    for (double& each : x) each *= 3;
    out.expect(x);
  }
}

TEST(block_scales, refuse_bad_arguments_and_write_nothing) {
  const device_matrix<bf16> in(4, 64);
  const nvfp4 out({4, 64});
  const auto with = [&](auto change) {
    ww::matrix<fp4> values = out.values();
    ww::nvfp4_scales scales = out.scales();
    ww::matrix<bf16> x = in.view();
    change(values, scales, x);
    return ww::quantize_fp4(values, scales, x, nullptr);
  };
  EXPECT_TRUE(test::refused(with([](auto&, auto&, auto& x) { x.columns = 32; }), "differ in shape"));
  EXPECT_TRUE(test::refused(with([](auto& values, auto&, auto& x) { values.columns = 12, x.columns = 24; }),
                            "no multiple of the block"));
  EXPECT_TRUE(
      test::refused(with([](auto&, auto& scales, auto&) { scales.values.rows = 4; }), "tiled_scales"));
  EXPECT_TRUE(
      test::refused(with([](auto&, auto& scales, auto&) { scales.values.data += 4; }), "aligned to 16"));
  EXPECT_TRUE(
      test::refused(with([](auto&, auto& scales, auto&) { scales.layout = ww::block_layout::row_major; }),
                    "one for each block"));
  EXPECT_TRUE(test::refused(with([](auto&, auto& scales, auto&) { scales.values.data = nullptr; }), "null"));
  EXPECT_TRUE(
      with([](auto& values, auto& scales, auto& x) { values.rows = scales.values.rows = x.rows = 0; }).ok());
  EXPECT_TRUE(test::same(out.stored_values(), test::bytes(4 * 32, test::untouched)));
  EXPECT_TRUE(test::same(out.stored_scales(), test::bytes(512, test::untouched)));
}

TEST(block_scales, refuse_overlapping_arguments) {
  using test::only_read, test::written;
  test::expect_overlaps_refused(
      {written(2 * 16), written(2 * 2), only_read(4), only_read(2 * 32 * 2)}, [](const test::places& at) {
        return ww::quantize_fp4(at[0].as<fp4>(2, 16),
                                ww::nvfp4_scales{at[1].as<fp8>(2, 2), at[2], ww::block_layout::row_major},
                                at[3].as<bf16>(2, 32), nullptr);
      });
}

}  // namespace
