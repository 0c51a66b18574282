#include <numeric>

#include <warpwise/kernels/merge_attention.cuh>
#include <warpwise/kernels/paged_attention.cuh>

#include "kernels/overlap.hpp"
#include "kernels/test_cache.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::bounded;
using test::device_buffer;
using test::device_matrix;
using test::doubles;

namespace {

using bf16 = __nv_bfloat16;

struct requests {
  std::vector<int> lengths;
  int cache_heads = 1;
  int group = 1;
  int head_size = 64;
  int page_size = 16;
  test::cache_order order = test::cache_order::tokens_first;
  int gap = 0;
  bool is_constant = false;
  bool has_wide_indices = false;
  std::optional<float> scale{};
  unsigned seed = 1;

  int count() const { return static_cast<int>(lengths.size()); }
  int heads() const { return cache_heads * group; }
  int pages_of(int length) const { return (std::max(length, 0) + page_size - 1) / page_size; }
};

requests random_requests(unsigned seed, int most_requests, int most_length) {
  test::chooser choose(seed);
  requests r{std::vector<int>(choose.from(1, most_requests)),
             choose.from(1, 2),
             choose.among({1, 3, 4, 8, 11}),
             choose.among({64, 128, 256}),
             choose.among({1, 7, 16, 256}),
             test::random_order(choose),
             choose.among({0, 0, 16, 3}),
             choose.one_in(2),
             choose.one_in(2)};
  for (int& each : r.lengths)
    each = choose.one_in(4) ? choose.among({-1, 0, 1, 128, 129}) : choose.from(1, most_length);
  if (choose.one_in(3)) r.scale = choose.among({0.0F, -0.1F, 1.0F});
  r.seed = seed;
  return r;
}

struct attention_result {
  doubles values;
  doubles logs;
};

template <class T, class Cached>
class attention_case {
 public:
  explicit attention_case(const requests& r)
      : r_(r),
        columns_(r.pages_of(*std::max_element(r.lengths.begin(), r.lengths.end())) + 1),
        shape_{std::accumulate(r.lengths.begin(), r.lengths.end(), 1,
                               [&](int sum, int each) { return sum + r.pages_of(each); }),
               r.page_size, r.cache_heads, r.head_size},
        cache_(shape_, r.order, r.gap),
        queries_(test::random_values<T>(r.count() * r.heads() * r.head_size, r.seed)),
        queries_on_device_(r.count(), r.heads() * r.head_size, {0, r.gap}, queries_) {
    std::vector<int> pages(shape_.pages);
    std::iota(pages.begin(), pages.end(), 0);
    test::chooser(r.seed).shuffle(pages);
    table.assign(r.count() * columns_, -1);
    for (int request = 0; request < r.count(); ++request) {
      for (int i = 0; i < r.pages_of(r.lengths[request]); ++i, pages.pop_back())
        table[request * columns_ + i] = pages.back();
      fill(request);
    }
    on_device_ = cache_.upload();
  }

  /// The result of some of the requests, as a batch of their own, with that many columns of the table.
  attention_result run(int first, int count, int columns) const {
    return r_.has_wide_indices ? run_with<std::int64_t>(first, count, columns)
                               : run_with<int>(first, count, columns);
  }
  attention_result run() const { return run(0, r_.count(), columns_); }

  void expect_right(const attention_result& actual) {
    std::vector<bounded> values, logs;
    for (int request = 0; request < r_.count(); ++request)
      for (int head = 0; head < r_.heads(); ++head) attend(request, head, values, logs);
    EXPECT_TRUE(test::within<T>(actual.values, values));
    EXPECT_TRUE(test::within<float>(actual.logs, logs));
  }

  std::vector<std::int64_t> table;

 private:
  double* head_of(int side, int request, int token, int head) {
    return cache_.head(
        side, table[request * columns_ + token / r_.page_size] * r_.page_size + token % r_.page_size, head);
  }

  void fill(int request) {
    const int length = std::max(r_.lengths[request], 0), heads = 2 * r_.cache_heads;
    const doubles all = test::random_values<Cached>(length * heads * r_.head_size, r_.seed + 1 + request,
                                                    sizeof(Cached) == 1 ? 40 : 1.5);
    for (int i = 0; i < length * heads; ++i)
      std::copy_n(&all[i * r_.head_size], r_.head_size, head_of(i % 2, request, i / heads, i % heads / 2));
  }

  template <class Index>
  attention_result run_with(int first, int count, int columns) const {
    const device_buffer<Index> pages(std::vector<Index>(table.begin(), table.end())),
        lengths(std::vector<Index>(r_.lengths.begin(), r_.lengths.end()));
    const device_matrix<T> out(count, r_.heads() * r_.head_size, {r_.gap % 2, r_.gap});
    const device_matrix<float> logs(count, r_.heads(), {0, 1});
    const std::size_t bytes = ww::attention_workspace_bytes(count, r_.heads(), shape_, columns);
    const device_buffer<std::uint8_t> room(bytes);
    const ww::matrix<T> all = queries_on_device_.view(),
                        queries{all.row(first), count, all.columns, all.stride};
    test::check(ww::paged_attention(
        ww::heads_of(out.view(), r_.head_size), ww::heads_of(queries, r_.head_size), on_device_,
        {ww::matrix{pages.data() + first * columns_, count, columns, columns_}, r_.is_constant},
        {lengths.data() + first, r_.is_constant}, {room.data(), bytes}, nullptr,
        {{}, r_.scale, logs.view()}));
    room.read();
    return {out.read(), logs.read()};
  }

  void attend(int request, int head, std::vector<bounded>& values, std::vector<bounded>& logs) {
    const int length = std::max(r_.lengths[request], 0), size = r_.head_size;
    const double* query = &queries_[(request * r_.heads() + head) * size];
    const double scale = r_.scale.value_or(1 / std::sqrt(static_cast<float>(size))) * cache_.scale(0);
    doubles scores(length), sums(size), sizes(size);
    for (int i = 0; i < length; ++i)
      scores[i] =
          scale * std::inner_product(query, query + size, head_of(0, request, i, head / r_.group), 0.0);
    const double most = length == 0 ? 0 : *std::max_element(scores.begin(), scores.end());
    double total = 0, *sum = sums.data(), *magnitude = sizes.data();
    for (int i = 0; i < length; ++i) {
      const double weight = std::exp(scores[i] - most), *value = head_of(1, request, i, head / r_.group);
      total += weight;
      for (int j = 0; j < size; ++j)
        sum[j] += weight * value[j], magnitude[j] += weight * weight * value[j] * value[j];
    }
    // Each weight is rounded to T, and such errors add up as a random walk does.
    const double factor = length == 0 ? 0 : cache_.scale(1) / total;
    for (int j = 0; j < size; ++j)
      values.push_back(
          {sums[j] * factor, (2.5 * test::relative_error<T> + 1e-4) * std::sqrt(sizes[j]) * factor + 1e-6});
    logs.push_back({most + std::log(total), 1e-4});
  }

  requests r_;
  int columns_;
  ww::cache_shape shape_;
  test::test_cache<Cached> cache_;
  ww::kv_cache<Cached> on_device_;
  doubles queries_;
  device_matrix<T> queries_on_device_;
};

doubles part_of(const doubles& all, int count, int number) {
  const auto size = static_cast<std::ptrdiff_t>(all.size()) / count;
  return {all.begin() + number * size, all.begin() + (number + 1) * size};
}

/// One request alone, with a table that is only as wide as it needs, must also give the bits that it has in the batch.
template <class T, class Cached>
void expect_attention(const requests& r) {
  SCOPED_TRACE(testing::Message() << "seed " << r.seed << ", head size " << r.head_size << ", group "
                                  << r.group);
  attention_case<T, Cached> own(r);
  const attention_result all = own.run();
  own.expect_right(all);
  const int request = test::chooser(r.seed).from(0, r.count() - 1);
  const attention_result alone = own.run(request, 1, r.pages_of(r.lengths[request]));
  EXPECT_TRUE(test::same(alone.values, part_of(all.values, r.count(), request)));
  EXPECT_TRUE(test::same(alone.logs, part_of(all.logs, r.count(), request)));
}

void expect_random_attention(unsigned first_seed, unsigned count, int most_requests, int most_length) {
  for (unsigned seed = first_seed; seed < first_seed + 3 * count; seed += 3) {
    expect_attention<bf16, bf16>(random_requests(seed, most_requests, most_length));
    expect_attention<__half, __half>(random_requests(seed + 1, most_requests, most_length));
    expect_attention<bf16, __nv_fp8_e4m3>(random_requests(seed + 2, most_requests, most_length));
  }
}

TEST(paged_attention, of_random_requests) { expect_random_attention(0, 6, 3, 300); }

TEST(paged_attention_soak, of_random_requests) {
  expect_random_attention(1000, 8, 40, 400);
  expect_random_attention(2000, 3, 2, 20000);
}

TEST(paged_attention, of_more_tokens_than_the_most_sections_of_the_least_size_hold) {
  expect_attention<bf16, bf16>({{8300, 4200}});
}

TEST(paged_attention, has_the_same_bits_whether_a_block_takes_a_section_or_a_run) {
  int sms = 0;
  test::check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  // These have one section, two, half a run, and more than a run. The empty requests make the batch large enough for runs.
  requests r{{50, 130, 512, 1100}, 1, 3, 128};
  // In the smaller batch, only the longest request takes runs.
  for (const int count : {2 * sms + 5, std::max(sms * 5 / 4, 5)}) {
    r.lengths.resize(count);
    attention_case<bf16, bf16> own(r);
    const attention_result all = own.run();
    own.expect_right(all);
    for (int request = 0; request < 5; ++request) {
      const attention_result alone = own.run(request, 1, r.pages_of(r.lengths[request]));
      EXPECT_TRUE(test::same(alone.values, part_of(all.values, count, request))) << request;
      EXPECT_TRUE(test::same(alone.logs, part_of(all.logs, count, request))) << request;
    }
  }
}

TEST(paged_attention, has_the_same_bits_whether_a_block_has_one_team_or_two) {
  int sms = 0;
  test::check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  // The empty requests give the batch more teams than there are SMs.
  requests r{{250}, 2, 3, 64};
  r.lengths.resize(sms);
  attention_case<bf16, bf16> own(r);
  const attention_result all = own.run();
  own.expect_right(all);
  EXPECT_TRUE(test::same(own.run(0, 1, r.pages_of(250)).values, part_of(all.values, sms, 0)));
}

TEST(paged_attention, gives_nan_to_a_request_whose_tokens_are_not_all_in_pages) {
  for (const int length : {40, 300}) {
    requests r{{length, length, length, length}};
    r.has_wide_indices = true;
    attention_case<bf16, bf16> own(r);
    const doubles right = own.run().values;
    const int columns = r.pages_of(length) + 1;
    own.table[1] = -1;
    own.table[columns] = 1000;
    own.table[3 * columns - 2] += std::int64_t{1} << 32;
    const attention_result broken = own.run(), cut_off = own.run(3, 1, columns - 2);
    const auto is_all_nan = [](const doubles& all) {
      return std::all_of(all.begin(), all.end(), [](double x) { return std::isnan(x); });
    };
    for (int request = 0; request < 3; ++request)
      EXPECT_TRUE(is_all_nan(part_of(broken.values, 4, request)) && std::isnan(broken.logs[request]))
          << request;
    EXPECT_TRUE(test::same(part_of(broken.values, 4, 3), part_of(right, 4, 3)));
    EXPECT_TRUE(is_all_nan(cut_off.values));
  }
}

__global__ void write_request_after_trigger(int* table_and_length, bf16* cache, int length) {
  ww::dependency_trigger();
  table_and_length[0] = 0;
  table_and_length[1] = length;
  for (int i = 0; i < 64; ++i) {
    cache[(length - 1) * 64 + i] = ww::convert<bf16>(1.0F);
    cache[(256 + length - 1) * 64 + i] = ww::convert<bf16>(static_cast<float>(length));
  }
}

TEST(paged_attention, sees_what_the_kernel_before_it_writes_in_a_graph_too) {
  const device_matrix<bf16> memory(2, 256 * 64, {}, doubles(2 * 256 * 64, 0)),
      query(1, 64, {}, doubles(64, 8)), out(1, 64);
  const device_buffer<int> indices(2);
  const auto cache = ww::dense_cache(memory.view().row(0), memory.view().row(1), {1, 256, 1, 64});
  const std::size_t bytes = ww::attention_workspace_bytes(1, 1, cache.shape, 1);
  const device_buffer<std::uint8_t> room(bytes);
  const auto queue = [&](int length, cudaStream_t stream) {
    test::check(
        ww::launch({1, 1, 0, stream}, write_request_after_trigger, indices.data(), cache.keys.data, length));
    test::check(ww::paged_attention(ww::heads_of(out.view(), 64), ww::heads_of(query.view(), 64), cache,
                                    ww::matrix{indices.data(), 1, 1}, indices.data() + 1,
                                    {room.data(), bytes}, stream));
  };
  queue(200, nullptr);
  EXPECT_EQ(out.read(), doubles(64, 200));
  test::replay(2, [&](cudaStream_t stream) { queue(100, stream); });
  EXPECT_EQ(out.read(), doubles(64, 100));
}

TEST(paged_attention, refuses_bad_arguments_and_writes_nothing) {
  const device_matrix<bf16> out(2, 256), queries(2, 256), memory(2, 4096);
  const device_matrix<float> logs(2, 3);
  const device_buffer<int> indices(200);
  const device_buffer<float> room(4096);
  struct arguments {
    ww::head_matrix<bf16> out, queries;
    ww::kv_cache<bf16> cache;
    ww::matrix<int> table;
    const int* lengths;
    ww::workspace room;
    ww::attention_options options;
  };
  const auto refusal = [&](const char* reason, auto change) {
    arguments a{ww::heads_of(out.view(), 64),
                ww::heads_of(queries.view(), 64),
                ww::dense_cache(memory.view().row(0), memory.view().row(1), {2, 16, 2, 64}),
                {indices.data(), 2, 20},
                indices.data() + 100,
                {room.data(), 4 * 4096},
                {}};
    change(a);
    return test::refused(
        ww::paged_attention(a.out, a.queries, a.cache, a.table, a.lengths, a.room, nullptr, a.options),
        reason);
  };
  EXPECT_TRUE(refusal("64, 128 or 256", [](arguments& a) { a.cache.shape.head_size = 32; }));
  EXPECT_TRUE(refusal("cache's head size", [](arguments& a) { a.cache.shape.head_size = 128; }));
  EXPECT_TRUE(refusal("multiple of the cache's heads", [](arguments& a) { a.cache.shape.heads = 3; }));
  EXPECT_TRUE(refusal("no heads", [](arguments& a) { a.cache.shape.heads = 0; }));
  EXPECT_TRUE(refusal("page size", [](arguments& a) { a.cache.shape.page_size = 0; }));
  EXPECT_TRUE(refusal("2^31 slots", [](arguments& a) { a.cache.shape.pages = 1 << 27; }));
  EXPECT_TRUE(refusal("4 GiB", [](arguments& a) { a.cache.keys.page_stride = std::int64_t{1} << 31; }));
  EXPECT_TRUE(refusal("negative", [](arguments& a) { a.cache.values.token_stride = -128; }));
  EXPECT_TRUE(refusal("only a cache of fp8", [&](arguments& a) { a.cache.keys.scale = room.data(); }));
  EXPECT_TRUE(refusal("queries' shape", [](arguments& a) { a.out = a.out.slice(0, 32); }));
  EXPECT_TRUE(refusal("a row for each request", [](arguments& a) { a.table.rows = 1; }));
  EXPECT_TRUE(refusal("null", [](arguments& a) { a.lengths = nullptr; }));
  EXPECT_TRUE(refusal("workspace is smaller", [](arguments& a) { a.room.bytes = 100; }));
  EXPECT_TRUE(refusal("not aligned", [&](arguments& a) { a.room.data = room.data() + 1; }));
  EXPECT_TRUE(refusal("not finite", [](arguments& a) { a.options.scale = NAN; }));
  EXPECT_TRUE(refusal("log-sum-exp", [&](arguments& a) { a.options.log_sum_exp = logs.view(); }));
  EXPECT_TRUE(refusal("overlaps", [](arguments& a) { a.out = a.queries; }));
  EXPECT_TRUE(refusal("overlaps", [&](arguments& a) { a.cache.values.data = out.view().data; }));
  EXPECT_TRUE(refusal("overlaps", [&](arguments& a) { a.room.data = indices.data(); }));
  EXPECT_TRUE(out.is_untouched());
}

template <class T>
void expect_merged(unsigned seed) {
  test::chooser choose(seed);
  const int tokens = choose.from(1, 5), heads = choose.from(1, 3), size = choose.among({1, 30, 64, 260});
  const test::placement where{choose.among({0, 0, 1}), choose.among({0, 4})};
  doubles x[2], logs[2];
  for (int side = 0; side < 2; ++side) {
    x[side] = test::random_values<T>(tokens * heads * size, choose.seed());
    logs[side] = test::random_values<float>(tokens * heads, choose.seed(), choose.among({1.0, 100.0}));
    for (int i = 0; i < tokens * heads; ++i)
      if (choose.one_in(4)) logs[side][i] = -test::infinity, x[side][i * size] = test::nan;
  }
  const device_matrix<T> first(tokens, heads * size, where, x[0]), second(tokens, heads * size, {}, x[1]),
      apart(tokens, heads * size);
  const device_matrix<float> first_logs(tokens, heads, where, logs[0]),
      second_logs(tokens, heads, {}, logs[1]), logs_apart(tokens, heads);
  const auto result_in = [&](const device_matrix<T>& values, const device_matrix<float>& its_logs) {
    return ww::attended<T>{ww::heads_of(values.view(), size), its_logs.view()};
  };
  const bool is_in_place = choose.one_in(2);
  const device_matrix<T>& out = is_in_place ? first : apart;
  const device_matrix<float>& out_logs = is_in_place ? first_logs : logs_apart;
  test::check(ww::merge_attention(result_in(out, out_logs), result_in(first, first_logs),
                                  result_in(second, second_logs), nullptr));

  std::vector<bounded> values, totals;
  for (int i = 0; i < tokens * heads; ++i) {
    const double most = std::max({logs[0][i], logs[1][i], -1e30}),
                 weights[2] = {std::exp(logs[0][i] - most), std::exp(logs[1][i] - most)};
    totals.push_back({most + std::log(weights[0] + weights[1]), 2e-6});
    for (int j = i * size; j < (i + 1) * size; ++j) {
      double sum = 0;
      for (int side = 0; side < 2; ++side)
        sum += weights[side] == 0 ? 0 : weights[side] / (weights[0] + weights[1]) * x[side][j];
      values.push_back({sum, 1e-5});
    }
  }
  EXPECT_TRUE(test::within<T>(out.read(), values)) << seed;
  EXPECT_TRUE(test::within<float>(out_logs.read(), totals)) << seed;
}

TEST(merge_attention, of_random_results) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    expect_merged<bf16>(seed);
    expect_merged<float>(seed + 100);
  }
}

TEST(merge_attention, refuses_bad_and_overlapping_arguments) {
  const auto at = [](const test::place& values, const test::place& logs, int heads = 2) {
    return ww::attended<float>{ww::heads_of(values.as<float>(2, 4 * heads), 4), logs.as<float>(2, heads)};
  };
  using test::only_read;
  test::expect_overlaps_refused(
      {test::written(64), test::written(16), only_read(64), only_read(16), only_read(64), only_read(16)},
      [&](const test::places& p) {
        EXPECT_FALSE(ww::merge_attention(at(p[0], p[1]), at(p[2], p[3], 1), at(p[4], p[5]), nullptr).ok());
        return ww::merge_attention(at(p[0], p[1]), at(p[2], p[3]), at(p[4], p[5]), nullptr);
      });
}

}  // namespace
