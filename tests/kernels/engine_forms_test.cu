// The forms in which inference engines keep their tensors: heads with strides of their own, mixed types and int64.
#include <warpwise/kernels.cuh>

#include "kernels/block_scaled.hpp"
#include "kernels/quantized.hpp"

namespace ww = warpwise;
using bf16 = __nv_bfloat16;
using test::device_buffer;
using test::device_matrix;
using test::doubles;

namespace {

constexpr float epsilon = 1e-3F;

TEST(heads, of_a_slice_are_normalised_in_place) {
  constexpr int tokens = 9, heads = 5, used = 3;
  for (const int size : {128, 100}) {
    doubles all = test::random_values<bf16>(std::size_t{1} * tokens * heads * size, 1);
    const device_matrix<bf16> qkv(tokens, heads * size, {}, all);
    const ww::head_matrix q = ww::heads_of(qkv.view().slice(0, std::int64_t{used} * size), size);
    test::check(ww::rms_norm(q, q, ww::no_weights, epsilon, nullptr));
    const doubles normalised = test::rms_norm_of(all, doubles(size, 1), epsilon);
    for (std::size_t i = 0; i < all.size(); ++i)
      if (i / size % heads < used) all[i] = normalised[i];
    EXPECT_TRUE(test::close<bf16>(qkv.read(), all));
  }
}

TEST(heads, that_overlap_or_are_not_whole_are_refused) {
  const device_matrix<bf16> qkv(4, 512);
  const ww::head_matrix all = ww::heads_of(qkv.view(), 128);
  const auto norm = [](const ww::head_matrix<bf16>& out, const ww::head_matrix<bf16>& in) {
    return ww::rms_norm(out, in, ww::no_weights, epsilon, nullptr);
  };
  EXPECT_TRUE(test::refused(norm(all.slice(0, 64), all.slice(56, 64)), "overlap"));
  EXPECT_TRUE(
      test::refused(norm(ww::heads_of(qkv.view(), 100), ww::heads_of(qkv.view(), 100)), "whole heads"));
  EXPECT_TRUE(qkv.is_untouched());
  test::check(norm(all.slice(0, 64), all.slice(64, 64)));
}

TEST(heads, turn_in_their_last_part_alone) {
  constexpr int tokens = 3, heads = 4, size = 192, first = 128, pairs = 32;
  doubles all = test::random_values<bf16>(std::size_t{1} * tokens * heads * size, 1);
  const device_matrix<bf16> q(tokens, heads * size, {}, all);
  doubles quarter_turn(std::size_t{2} * pairs, 1);
  std::fill_n(quarter_turn.begin(), pairs, 0);
  const device_matrix<float> table(1, 2 * pairs, {}, quarter_turn);
  const device_buffer<std::int64_t> positions(std::vector<std::int64_t>(tokens, 0));
  const ww::rotation by{2 * pairs, positions.data(), table.view()};
  test::check(ww::rotary_embedding(ww::heads_of(q.view(), size).slice(first, size - first), {}, by, nullptr));
  for (std::size_t i = 0; i < all.size(); ++i)
    if (i % size >= first && i % size < first + pairs) all[i] = -std::exchange(all[i + pairs], all[i]);
  EXPECT_TRUE(test::same(q.read(), all));
}

TEST(a_norm_of_bf16, takes_weights_and_a_residual_of_f32) {
  for (const test::shape& s : {test::shape{9, 131}, test::shape{2, 7168}, test::shape{1, 40000}}) {
    SCOPED_TRACE(s);
    const doubles x = test::random_values<bf16>(s.size(), 1), w = test::random_values<float>(s.columns, 2);
    doubles sums = test::random_values<float>(s.size(), 3);
    const device_matrix<bf16> in(s.rows, s.columns, {}, x), out(s.rows, s.columns);
    const device_matrix<float> residual(s.rows, s.columns, {}, sums), weights(1, s.columns, {}, w);
    test::check(
        ww::add_rms_norm(out.view(), residual.view(), in.view(), weights.view().data, epsilon, nullptr));
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = static_cast<float>(sums[i] + x[i]);
    EXPECT_TRUE(test::same(residual.read(), sums));
    EXPECT_TRUE(test::close<bf16>(out.read(), test::rms_norm_of(sums, w, epsilon)));
  }
}

TEST(rms_norm_fp8, gives_each_expert_its_own_column_major_scales) {
  constexpr int experts = 3, height = 5, groups = 3;
  const test::shape s{experts * height, 300};
  const doubles x = test::random_values<bf16>(s.size(), 1);
  const device_matrix<bf16> in(s.rows, s.columns, {}, x);
  const test::quantized<__nv_fp8_e4m3, ww::group_scales> out(s);
  test::check(ww::rms_norm_fp8(out.values(), out.scales(), in.view(), ww::no_weights, epsilon, nullptr));
  out.expect(test::rms_norm_of(x, doubles(s.columns, 1), epsilon));

  const device_matrix<float> by_rows(s.rows, groups), batched(experts * groups, height, {0, 3});
  for (const ww::group_scales& each :
       {ww::group_scales{by_rows.view()},
        ww::group_scales{batched.view(), {}, ww::scale_layout::column_major_batched}})
    test::check(ww::rms_norm_fp8(out.values(), each, in.view(), ww::no_weights, epsilon, nullptr));
  const doubles plain = by_rows.read(), transposed = batched.read();
  for (int row = 0; row < s.rows; ++row)
    for (int group = 0; group < groups; ++group)
      EXPECT_EQ(transposed[(row / height * groups + group) * height + row % height],
                plain[row * groups + group]);
}

/// Rows in lanes, in warps and in a cluster, aligned or not.
std::vector<test::shape> quantized_shapes() {
  return {{9, 96}, {5, 160, {1, 0}}, {2, 7168}, {1, 40000}, {1, 20032, {1, 0}, {1, 0}}};
}

TEST(layer_norm_fp8, quantises_the_norm_with_or_without_biases) {
  for (const test::shape& s : quantized_shapes()) {
    SCOPED_TRACE(s);
    const bool has_biases = s.rows != 2;
    const doubles x = test::random_values<bf16>(s.size(), 1), w = test::random_values<bf16>(s.columns, 2),
                  b = test::random_values<bf16>(s.columns, 3);
    const device_matrix<bf16> in(s.rows, s.columns, s.in, x), weights(1, s.columns, {}, w),
        biases(1, s.columns, {}, b);
    const test::quantized<__nv_fp8_e4m3, ww::group_scales> out(s);
    test::check(ww::layer_norm_fp8(out.values(), out.scales(), in.view(), weights.view().data,
                                   has_biases ? biases.view().data : nullptr, epsilon, nullptr));
    out.expect(test::layer_norm_of(x, w, has_biases ? b : doubles{}, epsilon), 2e-6);
  }
}

TEST(softmax_fp4, quantises_the_probabilities) {
  for (const test::shape& s : quantized_shapes()) {
    SCOPED_TRACE(s);
    const doubles x = test::random_values<bf16>(s.size(), 1, 2);
    const device_matrix<bf16> in(s.rows, s.columns, s.in, x);
    const test::block_scaled<ww::e2m1x2, ww::mx_scales> out(s);
    test::check(ww::softmax_fp4(out.values(), out.scales(), in.view(), 0.75F, nullptr));
    out.expect(test::softmax_of(x, s.columns, 0.75));
  }
}

TEST(layer_norm_and_softmax, refuse_bad_scales_and_write_nothing) {
  const device_matrix<bf16> in(4, 256);
  const device_matrix<__nv_fp8_e4m3> out(4, 256);
  const device_matrix<float> scales(4, 2);
  const auto norm = [&](const ww::matrix<float>& given, const bf16* biases) {
    return ww::layer_norm_fp8(out.view(), ww::group_scales{given}, in.view(), in.view().data, biases, epsilon,
                              nullptr);
  };
  const auto softmax = [&](ww::block_layout layout, float temperature) {
    const ww::matrix values{reinterpret_cast<ww::e2m1x2*>(out.view().data), 4, 128};
    const ww::mx_scales given{{reinterpret_cast<ww::ue8m0*>(scales.view().data), 4, 8}, layout};
    return ww::softmax_fp4(values, given, in.view(), temperature, nullptr);
  };
  EXPECT_TRUE(test::refused(norm(scales.view().slice(0, 1), nullptr), "one scale for every 128 values"));
  EXPECT_TRUE(
      test::refused(norm(scales.view(), reinterpret_cast<const bf16*>(scales.view().data)), "overlap"));
  EXPECT_TRUE(test::refused(softmax(ww::block_layout::tiled, 1), "tiled_scales"));
  EXPECT_TRUE(test::refused(softmax(ww::block_layout::row_major, 0), "temperature"));
  EXPECT_TRUE(out.is_untouched() && scales.is_untouched());
}

using wide = std::vector<std::int64_t>;

TEST(indices_of_int64, go_into_top_k_and_come_out) {
  const device_matrix<float> logits(3, 4, {}, {1, 4, 2, 3, 1, 4, 2, 3, 1, 4, 2, 3});
  const device_buffer<std::int64_t> lengths(wide{1, (std::int64_t{1} << 32) + 1, 3}), indices(6);
  ww::top_k_options options;
  options.lengths = lengths.data();
  test::check(ww::top_k({}, ww::matrix{indices.data(), 3, 2}, logits.view(), nullptr, options));
  EXPECT_EQ(indices.read(), (wide{0, -1, 1, 3, 1, 2}));
}

TEST(indices_of_int64, come_out_of_a_router_with_a_bias_of_bf16) {
  const device_matrix<float> logits(1, 8, {}, {0, 1, 2, 3, 4, 5, 6, 7}), weights(1, 2);
  const device_matrix<bf16> bias(1, 8, {}, {0, 8, 4, 0, 0, 0, 0, 0});
  const device_buffer<std::int64_t> experts(2);
  const ww::matrix chosen{experts.data(), 1, 2};
  test::check(ww::route_grouped(weights.view(), chosen, logits.view(), bias.view().data, {2, 1}, nullptr));
  EXPECT_EQ(experts.read(), (wide{1, 2}));
}

}  // namespace
