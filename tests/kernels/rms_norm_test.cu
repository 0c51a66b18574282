#include <warpwise/kernels/rms_norm.cuh>

#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

constexpr float epsilon = 1e-3F;

doubles normalised(const doubles& values, const doubles& weights) {
  return test::rms_norm_of(values, weights, epsilon);
}

template <class T>
void expect_norm(const test::shape& s) {
  SCOPED_TRACE(s);
  const doubles x = test::random_values<T>(s.size(), 1), w = test::random_values<T>(s.columns, 2);
  const device_matrix<T> in(s.rows, s.columns, s.in, x), out(s.rows, s.columns, s.out),
      weights(1, s.columns, s.in, w);
  test::check(ww::rms_norm(out.view(), in.view(), weights.view().data, epsilon, nullptr));
  EXPECT_TRUE(test::close<T>(out.read(), normalised(x, w)));
}

/// In place, as serving engines call it.
template <class T>
void expect_sum_and_norm(const test::shape& s) {
  SCOPED_TRACE(s);
  const doubles x = test::random_values<T>(s.size(), 1), w = test::random_values<T>(s.columns, 2);
  doubles sums = test::random_values<T>(s.size(), 3);
  const device_matrix<T> in(s.rows, s.columns, s.out, x), residual(s.rows, s.columns, s.in, sums),
      weights(1, s.columns, {}, w);
  test::check(ww::add_rms_norm(in.view(), residual.view(), in.view(), weights.view().data, epsilon, nullptr));
  for (std::size_t i = 0; i < sums.size(); ++i)
    sums[i] = test::to_double(test::from_double<T>(sums[i] + x[i]));
  EXPECT_TRUE(test::same(residual.read(), sums));
  EXPECT_TRUE(test::close<T>(in.read(), normalised(sums, w)));
}

template <class T>
class norm : public testing::Test {};
TYPED_TEST_SUITE(norm, test::float_types);

TYPED_TEST(norm, of_any_shape) {
  for (const test::shape& each : test::row_shapes()) expect_norm<TypeParam>(each);
}

TYPED_TEST(norm, after_adding_to_a_residual) {
  for (const test::shape& each : test::row_shapes()) expect_sum_and_norm<TypeParam>(each);
}

TEST(rms_norm, with_one_plus_the_weights_and_into_fp8) {
  using bf16 = __nv_bfloat16;
  for (const test::shape& s : test::row_shapes()) {
    SCOPED_TRACE(s);
    const doubles x = test::random_values<bf16>(s.size(), 1);
    // Their sums with 1 are not exact in bf16.
    doubles w = test::random_values<bf16>(s.columns, 2, 0.1), sums = test::random_values<bf16>(s.size(), 3);
    const device_matrix<bf16> in(s.rows, s.columns, s.in, x), residual(s.rows, s.columns, s.in, sums),
        out(s.rows, s.columns, s.out), weights(1, s.columns, {}, w);
    const ww::one_plus gemma(weights.view().data);
    const auto add_input = [&] {
      for (std::size_t i = 0; i < sums.size(); ++i)
        sums[i] = test::to_double(test::from_double<bf16>(sums[i] + x[i]));
    };

    const test::quantized<__nv_fp8_e4m3, ww::group_scales> by_groups(s);
    test::check(ww::add_rms_norm_fp8(by_groups.values(), by_groups.scales(), residual.view(), in.view(),
                                     gemma.weights, epsilon, nullptr));
    add_input();
    by_groups.expect(normalised(sums, w));

    for (double& each : w) each += 1;
    const test::quantized<__nv_fp8_e5m2, ww::row_scales> by_rows(s);
    test::check(ww::add_rms_norm_fp8(by_rows.values(), by_rows.scales(), residual.view(), in.view(), gemma,
                                     epsilon, nullptr));
    add_input();
    by_rows.expect(normalised(sums, w));

    test::check(ww::add_rms_norm(out.view(), residual.view(), in.view(), gemma, epsilon, nullptr));
    add_input();
    EXPECT_TRUE(test::same(residual.read(), sums));
    EXPECT_TRUE(test::close<bf16>(out.read(), normalised(sums, w)));
    test::check(ww::rms_norm(out.view(), in.view(), gemma, epsilon, nullptr));
    EXPECT_TRUE(test::close<bf16>(out.read(), normalised(x, w)));
  }
}

TEST(rms_norm, of_a_row_that_no_cluster_holds) { expect_sum_and_norm<float>({1, 1'200'003}); }

TEST(rms_norm, keeps_a_row_of_zeros_and_confines_nan_to_its_row) {
  const doubles x{0, 0, 1, test::nan, 3, 4}, w{1, 2};
  const device_matrix<float> values(3, 2, {}, x), weights(1, 2, {}, w);
  test::check(ww::rms_norm(values.view(), values.view(), weights.view().data, epsilon, nullptr));
  EXPECT_TRUE(test::close<float>(values.read(), normalised(x, w)));
}

TEST(rms_norm, past_two_to_the_31_elements) {
  const doubles x = test::random_values<__half>(128, 1), w = test::random_values<__half>(64, 2);
  const test::distant_rows<__half> values(64, x);
  const device_matrix<__half> weights(1, 64, {}, w);
  test::check(ww::rms_norm(values.view(), values.view(), weights.view().data, epsilon, nullptr));
  EXPECT_TRUE(test::close<__half>(values.read(), normalised(x, w)));
}

TEST(rms_norm, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> output(4, 8), input(4, 8);
  const ww::matrix<float> out = output.view(), in = input.view();
  const float* weights = in.data;
  const auto run = [&](ww::matrix<float> to, ww::matrix<float> from) {
    return ww::rms_norm(to, from, weights, epsilon, nullptr);
  };
  EXPECT_TRUE(test::refused(run(out, {in.data, 3, 8}), "differ in shape"));
  EXPECT_TRUE(test::refused(run(out, {nullptr, 4, 8}), "null"));
  EXPECT_TRUE(test::refused(run({out.data, 4, 8, 7}, in), "overlap"));
  EXPECT_TRUE(test::refused(run(out, {in.data, 4, 8, -8}), "negative"));
  EXPECT_TRUE(test::refused(run(out, {in.data, 4, 8, INT64_MAX}), "address space"));
  EXPECT_TRUE(test::refused(run({out.data, 1, 1LL << 31}, {in.data, 1, 1LL << 31}), "2^30"));
  EXPECT_TRUE(test::refused(run(out, {reinterpret_cast<float*>(reinterpret_cast<char*>(in.data) + 2), 4, 8}),
                            "not aligned"));
  EXPECT_TRUE(test::refused(ww::rms_norm(out, in, nullptr, epsilon, nullptr), "null"));
  EXPECT_TRUE(test::refused(ww::rms_norm(out, in, weights, -1, nullptr), "epsilon"));
  EXPECT_TRUE(
      test::refused(ww::add_rms_norm(out, out, in, weights, epsilon, nullptr), "overlaps the residual"));
  EXPECT_TRUE(run({nullptr, 0, 8}, {nullptr, 0, 8}).ok());
  EXPECT_TRUE(run({nullptr, 4, 0}, {nullptr, 4, 0}).ok());
  EXPECT_TRUE(output.is_untouched());
}

TEST(rms_norm, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(128), test::only_read(128), test::only_read(32)}, [](const test::places& at) {
        return ww::rms_norm(at[0].as<float>(4, 8), at[1].as<float>(4, 8), at[2], epsilon, nullptr);
      });
}

TEST(add_rms_norm, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(128), test::written(128), test::only_read(128), test::only_read(32)},
      [](const test::places& at) {
        return ww::add_rms_norm(at[0].as<float>(4, 8), at[1].as<float>(4, 8), at[2].as<float>(4, 8), at[3],
                                epsilon, nullptr);
      });
}

TEST(add_rms_norm_fp8, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(32), test::written(16), test::written(64), test::only_read(64), test::only_read(16)},
      [](const test::places& at) {
        using bf16 = __nv_bfloat16;
        return ww::add_rms_norm_fp8(at[0].as<__nv_fp8_e5m2>(4, 8), ww::row_scales{at[1]},
                                    at[2].as<bf16>(4, 8), at[3].as<bf16>(4, 8), ww::one_plus<bf16>(at[4]),
                                    epsilon, nullptr);
      });
}

TEST(rms_norm, takes_interleaved_slices_but_not_a_matrix_shifted_by_a_row) {
  const device_matrix<float> both(3, 4, {}, {3, 4, 0, 0, 6, 8, 0, 0, 0, 5, 0, 0}), weights(1, 2, {}, {1, 1});
  const ww::matrix<float> in = both.view().slice(0, 2), out = both.view().slice(2, 2);
  const auto run = [&](ww::matrix<float> to, ww::matrix<float> from) {
    return ww::rms_norm(to, from, weights.view().data, epsilon, nullptr);
  };
  EXPECT_TRUE(test::refused(run({in.row(1), 2, 2, 4}, {in.data, 2, 2, 4}), "overlaps"));
  EXPECT_TRUE(test::refused(run({in.data, 3, 2}, in), "overlaps"));
  test::check(run(out, in));
  const doubles all = both.read();
  EXPECT_TRUE(test::close<float>({all[6], all[7]}, normalised({6, 8}, {1, 1})));
}

}  // namespace
