#include <array>

#include <warpwise/kernels/rotary_embedding.cuh>

#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"

namespace ww = warpwise;
using test::device_matrix;
using test::doubles;

namespace {

constexpr int table_rows = 11;
constexpr float epsilon = 1e-3F;
constexpr std::array<std::int64_t, 7> positions{3, 0, -1, 10, 11, 3, std::int64_t{1} << 32};

/// A row of the matrix has the queries, the keys, and one head of values.
struct heads {
  int queries;
  int keys;
  int size;
  int turned;
  test::placement where{};
};

const heads layouts[] = {{4, 2, 128, 128}, {3, 1, 64, 32},   {2, 0, 80, 20},         {5, 2, 7, 6},
                         {1, 1, 512, 256}, {1, 2, 210, 100}, {2, 1, 96, 96, {1, 3}}, {3, 3, 2, 2}};

template <class T, class Table, bool HasNorm>
void expect_turned(const heads& h, ww::rotary_pairing pairing, bool adds_one = false) {
  SCOPED_TRACE(h.size);
  const int tokens = static_cast<int>(positions.size()), columns = (h.queries + h.keys + 1) * h.size,
            pairs = h.turned / 2;
  doubles x = test::random_values<T>(tokens * columns, 1);
  const doubles angles = test::random_values<Table>(table_rows * h.turned, 2),
                w = test::random_values<T>(2 * h.size, 3);
  const device_matrix<T> all(tokens, columns, h.where, x), weights(2, h.size, {}, w);
  const device_matrix<Table> table(table_rows, h.turned, {}, angles);
  const test::device_buffer<std::int64_t> places(std::vector(positions.begin(), positions.end()));
  const ww::matrix<T> queries = all.view().slice(0, h.queries * h.size);
  const ww::matrix<T> keys =
      h.keys == 0 ? ww::matrix<T>{} : all.view().slice(queries.columns, h.keys * h.size);
  const ww::rotation by{h.size, places.data(), table.view(), pairing};
  if constexpr (HasNorm) {
    test::check(ww::rotary_embedding(
        queries, keys, by, {weights.view().row(0), weights.view().row(1), epsilon, adds_one}, nullptr));
  } else {
    test::check(ww::rotary_embedding(queries, keys, by, nullptr));
  }

  for (int token = 0; token < tokens; ++token) {
    if (positions[token] < 0 || positions[token] >= table_rows) continue;
    for (int head = 0; head < h.queries + h.keys; ++head) {
      double* own = &x[token * columns + head * h.size];
      if (HasNorm) {
        doubles its_weights(h.size);
        for (int i = 0; i < h.size; ++i)
          its_weights[i] = w[(head < h.queries ? 0 : h.size) + i] + (adds_one ? 1 : 0);
        std::copy_n(test::rms_norm_of({own, own + h.size}, its_weights, epsilon).begin(), h.size, own);
      }
      for (int i = 0; i < pairs; ++i) {
        const bool is_adjacent = pairing == ww::rotary_pairing::adjacent;
        double &a = own[is_adjacent ? 2 * i : i], &b = own[is_adjacent ? 2 * i + 1 : i + pairs];
        const double cosine = angles[positions[token] * h.turned + i],
                     sine = angles[positions[token] * h.turned + pairs + i];
        std::tie(a, b) = std::pair{a * cosine - b * sine, b * cosine + a * sine};
      }
    }
  }
  // The two products cancel, so the error of f32 is relative to them.
  EXPECT_TRUE(test::close<T>(all.read(), x, 4e-6));
}

TEST(rotary_embedding, in_both_pairings) {
  for (const auto pairing : {ww::rotary_pairing::halves, ww::rotary_pairing::adjacent}) {
    for (const heads& h : layouts) {
      expect_turned<__nv_bfloat16, float, false>(h, pairing);
      expect_turned<__half, __half, true>(h, pairing, h.keys == 1);
      expect_turned<float, float, true>(h, pairing);
    }
  }
}

TEST(rotary_embedding, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<float> all(2, 24), angles(3, 8);
  const test::device_buffer<std::int64_t> places(std::vector(positions.begin(), positions.end()));
  const ww::matrix<float> q = all.view().slice(0, 16), k = all.view().slice(16, 8), table = angles.view();
  const auto run = [&](ww::matrix<float> keys, int size, const std::int64_t* at, ww::matrix<float> by,
                       const float* weights) {
    return ww::rotary_embedding(q, keys, ww::rotation{size, at, by}, {table.data, weights, epsilon}, nullptr);
  };
  const std::int64_t* at = places.data();
  EXPECT_TRUE(test::refused(run(k, 0, at, table, table.data), "head size"));
  EXPECT_TRUE(test::refused(run(k, 513, at, table, table.data), "head size"));
  EXPECT_TRUE(test::refused(run(k, 16, at, table, table.data), "whole heads"));
  EXPECT_TRUE(test::refused(run(k, 4, at, table, table.data), "table's width"));
  EXPECT_TRUE(test::refused(run(k, 8, at, table.slice(0, 7), table.data), "table's width"));
  EXPECT_TRUE(test::refused(run(k, 8, nullptr, table, table.data), "null"));
  EXPECT_TRUE(test::refused(run(k, 8, at, table, nullptr), "null"));
  EXPECT_TRUE(test::refused(run({k.data, 1, 8}, 8, at, table, table.data), "row counts"));
  EXPECT_TRUE(test::refused(run(q, 8, at, table, table.data), "overlap the keys"));
  EXPECT_TRUE(all.is_untouched());
}

TEST(rotary_embedding, refuses_overlapping_arguments) {
  test::expect_overlaps_refused({test::written(128), test::written(64), test::only_read(16),
                                 test::only_read(48), test::only_read(32), test::only_read(32)},
                                [](const test::places& at) {
                                  const ww::rotation<std::int64_t, float> by{8, at[2], at[3].as<float>(3, 4)};
                                  return ww::rotary_embedding(at[0].as<float>(2, 16), at[1].as<float>(2, 8),
                                                              by, {at[4], at[5], epsilon}, nullptr);
                                });
}

}  // namespace
