#include <numeric>

#include <warpwise/kernels/append_to_cache.cuh>

#include "kernels/quantized.hpp"
#include "kernels/test_cache.hpp"

namespace ww = warpwise;
using test::bounded;
using test::device_buffer;
using test::device_matrix;
using test::doubles;

namespace {

using bf16 = __nv_bfloat16;
constexpr int table_positions = 9;
constexpr float head_epsilon = 1e-3F;

void turn(double* head, const double* angles, int pairs, ww::rotary_pairing pairing) {
  for (int i = 0; i < pairs; ++i) {
    const bool is_adjacent = pairing == ww::rotary_pairing::adjacent;
    double &a = head[is_adjacent ? 2 * i : i], &b = head[is_adjacent ? 2 * i + 1 : i + pairs];
    std::tie(a, b) = std::pair{a * angles[i] - b * angles[pairs + i], b * angles[i] + a * angles[pairs + i]};
  }
}

/// Half a step of e4m3, which saturates.
bounded in_fp8(double value) {
  return {std::clamp(value, -448.0, 448.0), std::max(std::abs(value) / 16, 0x1p-10) + 1e-3};
}

template <class T, class Cached, class Table>
void expect_appended(unsigned seed) {
  SCOPED_TRACE(seed);
  test::chooser choose(seed);
  const int size = choose.among({2, 64, 80, 128, 130, 256}),
            pairs = choose.one_in(2) ? size / 2 : choose.from(0, size / 2);
  const ww::cache_shape shape{6, choose.among({1, 5, 16}), choose.from(1, 3), size};
  const int tokens = choose.from(1, 6), query_heads = choose.from(0, 4),
            heads = query_heads + 2 * static_cast<int>(shape.heads);
  const auto pairing = choose.among({ww::rotary_pairing::halves, ww::rotary_pairing::adjacent});
  const bool has_norm = choose.one_in(2), adds_one = choose.one_in(2);
  std::vector<std::int64_t> slots(shape.pages * shape.page_size);
  std::iota(slots.begin(), slots.end(), 0);
  choose.shuffle(slots);
  std::vector<int> positions(tokens);
  for (int i = 0; i < tokens; ++i) {
    positions[i] = choose.from(-1, table_positions);
    if (choose.one_in(5))
      slots[i] = choose.among<std::int64_t>({-1, shape.pages * shape.page_size, std::int64_t{1} << 32});
  }
  doubles x = test::random_values<T>(tokens * heads * size, choose.seed());
  const doubles angles = test::random_values<Table>(table_positions * 2 * pairs, choose.seed()),
                w = test::random_values<T>(2 * size, choose.seed());

  test::test_cache<Cached> cache(shape, test::random_order(choose), choose.among({0, 3}));
  const device_matrix<T> qkv(tokens, heads * size, {choose.from(0, 1), choose.from(0, 2)}, x),
      weights(2, size, {}, w);
  const device_matrix<Table> table(table_positions, 2 * pairs, {0, 1}, angles);
  const device_buffer<std::int64_t> slots_on_device(slots);
  const device_buffer<int> positions_on_device(positions);
  const ww::rotation by{size, positions_on_device.data(), table.view(), pairing};
  const auto fresh = ww::split_qkv(qkv.view(), shape);
  test::check(has_norm ? ww::rotate_and_append(
                             fresh, cache.upload(), ww::constant(slots_on_device.data()), ww::constant(by),
                             {weights.view().row(0), weights.view().row(1), head_epsilon, adds_one}, nullptr)
                       : ww::rotate_and_append(fresh, cache.upload(), slots_on_device.data(), by, nullptr));

  for (int i = 0; i < tokens * heads; ++i) {
    const int token = i / heads, cached = i % heads - query_heads, side = cached >= shape.heads ? 1 : 0;
    if (positions[token] < 0 || positions[token] >= table_positions) continue;
    doubles own(&x[i * size], &x[i * size] + size), its_weights(size);
    for (int j = 0; j < size; ++j) its_weights[j] = w[(cached < 0 ? 0 : size) + j] + (adds_one ? 1 : 0);
    if (side == 0 && has_norm) own = test::rms_norm_of(own, its_weights, head_epsilon);
    if (side == 0) turn(own.data(), angles.data() + positions[token] * 2 * pairs, pairs, pairing);
    if (cached < 0) {
      std::copy(own.begin(), own.end(), &x[i * size]);
    } else if (slots[token] >= 0 && slots[token] < shape.pages * shape.page_size) {
      std::transform(own.begin(), own.end(),
                     cache.head(side, slots[token], cached % static_cast<int>(shape.heads)),
                     [&](double each) { return each / cache.scale(side); });
    }
  }
  // The two products of a turn cancel, so the error of f32 is relative to them.
  EXPECT_TRUE(test::close<T>(qkv.read(), x, 1e-5));
  if constexpr (sizeof(Cached) == 1) {
    std::vector<bounded> expected(cache.elements.size());
    std::transform(cache.elements.begin(), cache.elements.end(), expected.begin(), in_fp8);
    EXPECT_TRUE(test::within<float>(cache.read(), expected));
  } else {
    EXPECT_TRUE(test::close<T>(cache.read(), cache.elements, 1e-5));
  }
}

TEST(rotate_and_append, of_random_tokens) {
  for (unsigned seed = 0; seed < 30; seed += 2) {
    expect_appended<__half, __half, __half>(seed);
    expect_appended<bf16, __nv_fp8_e4m3, float>(seed + 1);
  }
}

TEST(rotate_and_append, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<__half> qkv(2, 32), memory(2, 64), table(3, 8);
  const device_buffer<int> indices(std::vector<int>{0, 1});
  struct arguments {
    ww::new_heads<__half> heads;
    ww::kv_cache<__half> cache;
    const int* slots;
    ww::rotation<int, __half> by;
    ww::head_norm<__half> norm;
  };
  const auto refusal = [&](const char* reason, auto change) {
    const auto cache = ww::dense_cache(memory.view().row(0), memory.view().row(1), {2, 4, 1, 8});
    arguments a{ww::split_qkv(qkv.view(), cache.shape),
                cache,
                indices.data(),
                {8, indices.data(), table.view()},
                {table.view().data, table.view().data, head_epsilon}};
    change(a);
    return test::refused(ww::rotate_and_append(a.heads, a.cache, a.slots, a.by, a.norm, nullptr), reason);
  };
  EXPECT_TRUE(refusal(
      "whole heads", [&](arguments& a) { a.heads = ww::split_qkv(qkv.view().slice(0, 15), a.cache.shape); }));
  EXPECT_TRUE(refusal("even number from 2", [](arguments& a) { a.cache.shape.head_size = 7; }));
  EXPECT_TRUE(refusal("differ in their head size", [](arguments& a) { a.by.head_size = 4; }));
  EXPECT_TRUE(refusal("table's width", [](arguments& a) { a.by.table.columns = 7; }));
  EXPECT_TRUE(refusal("cache's heads", [](arguments& a) { a.heads.keys = a.heads.queries; }));
  EXPECT_TRUE(refusal("heads overlap", [](arguments& a) { a.cache.keys.page_stride = 24; }));
  EXPECT_TRUE(refusal("keys overlap its values", [](arguments& a) { a.cache.values = a.cache.keys; }));
  EXPECT_TRUE(
      refusal("keys overlap its values", [](arguments& a) { a.cache.values.data = a.cache.keys.data + 32; }));
  EXPECT_TRUE(refusal("overlap another", [&](arguments& a) { a.cache.keys.data = qkv.view().data; }));
  EXPECT_TRUE(refusal("overlap another", [&](arguments& a) { a.norm.key_weights = qkv.view().data; }));
  EXPECT_TRUE(refusal("null", [](arguments& a) { a.slots = nullptr; }));
  EXPECT_TRUE(refusal("null", [](arguments& a) { a.norm.key_weights = nullptr; }));
  EXPECT_TRUE(refusal("epsilon", [](arguments& a) { a.norm.epsilon = -1; }));
  EXPECT_TRUE(qkv.is_untouched() && memory.is_untouched());
}

}  // namespace
