#include <warpwise/kernels/decode_layers.cuh>

#include "kernels/test_model.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::device_buffer;
using test::device_matrix;
using test::doubles;
using test::model_settings;

namespace {

using bf16 = __nv_bfloat16;

struct batch {
  std::vector<int> lengths;
  int page_size = 16;
  test::cache_order order = test::cache_order::tokens_first;
  bool has_wide_indices = false;

  int count() const { return static_cast<int>(lengths.size()); }
  int longest() const { return std::max(*std::max_element(lengths.begin(), lengths.end()), 1); }
  int pages_of(int length) const { return (std::max(length, 0) + page_size - 1) / page_size; }
};

/// In units of one rounding to T. NaN if either row has one.
template <class T>
double distance(const double* actual, const double* exact, int size) {
  double error = 0, norm = 0;
  for (int i = 0; i < size; ++i) error += std::pow(actual[i] - exact[i], 2), norm += std::pow(exact[i], 2);
  return std::sqrt(error / norm) / test::relative_error<T>;
}

template <class T, class Weight>
class step_case {
 public:
  step_case(const model_settings& s, const batch& b)
      : s_(s),
        b_(b),
        model_(s),
        columns_(b.pages_of(b.longest()) + 1),
        layer_pages_(std::accumulate(b.lengths.begin(), b.lengths.end(), 1,
                                     [&](int sum, int each) { return sum + b.pages_of(each); })),
        shape_{s.layers * layer_pages_, b.page_size, s.cache_heads, s.head_size},
        cache_(shape_, b.order, 0),
        x_(test::random_values<T>(b.count() * s.hidden, s.seed + 50, 0.3)),
        angles_(test::random_values<float>(b.longest() * s.head_size, s.seed + 51, 0.8)),
        angles_on_device_(b.longest(), s.head_size, {0, s.gap}, angles_) {
    std::vector<int> pages(layer_pages_);
    std::iota(pages.begin(), pages.end(), 0);
    test::chooser(s.seed).shuffle(pages);
    table.assign(b.count() * columns_, -1);
    for (int request = 0; request < b.count(); ++request) {
      for (int i = 0; i < b.pages_of(b.lengths[request]); ++i, pages.pop_back())
        table[request * columns_ + i] = pages.back();
      const int heads = 2 * s.cache_heads, stored = s.layers * std::max(b.lengths[request] - 1, 0) * heads;
      const doubles all = test::random_values<T>(stored * s.head_size, s.seed + 60 + request, 1.5);
      for (int i = 0; i < stored; ++i)
        std::copy_n(&all[i * s.head_size], s.head_size,
                    head_of(i / heads % s.layers, request, i % 2, i / heads / s.layers, i % heads / 2));
    }
    on_device_ = cache_.upload();
  }

  /// The result of some of the requests, as a batch of their own, with that many columns of the table. A graph replays the step.
  doubles run(int first, int count, int columns, int replays = 0) const {
    return b_.has_wide_indices ? run_with<std::int64_t>(first, count, columns, replays)
                               : run_with<int>(first, count, columns, replays);
  }
  doubles run(int replays = 0) const { return run(0, b_.count(), columns_, replays); }

  /// Each layer rounds several times, and passes on the errors of those before it. Only the new tokens may have changed in the cache.
  void expect_right(const doubles& actual) {
    const double allowed = 4.0 * s_.layers;
    doubles cached = cache_.read();
    for (int request = 0; request < b_.count(); ++request) {
      const int length = b_.lengths[request];
      doubles x(&x_[request * s_.hidden], &x_[request * s_.hidden] + s_.hidden);
      for (int layer = 0; layer < s_.layers; ++layer) {
        model_.run_layer(
            layer, x, length, &angles_[std::max(length - 1, 0) * s_.head_size],
            [&](int side, int token, int head) { return head_of(layer, request, side, token, head); });
        for (int i = 0; length > 0 && i < 2 * s_.cache_heads; ++i) {
          const double* exact = head_of(layer, request, i % 2, length - 1, i / 2);
          double* const appended = &cached[exact - cache_.elements.data()];
          EXPECT_LT(distance<T>(appended, exact, s_.head_size), allowed)
              << "layer " << layer << ", request " << request;
          std::copy_n(exact, s_.head_size, appended);
        }
      }
      EXPECT_LT(distance<T>(&actual[request * s_.hidden], x.data(), s_.hidden), allowed)
          << "request " << request;
    }
    EXPECT_TRUE(test::close<float>(cached, cache_.elements));
  }

  doubles row_of(const doubles& all, int request) const {
    return {all.begin() + request * s_.hidden, all.begin() + (request + 1) * s_.hidden};
  }

  void expect_the_same_alone(const doubles& all, int request) const {
    EXPECT_TRUE(
        test::same(run(request, 1, std::max(b_.pages_of(b_.lengths[request]), 1)), row_of(all, request)))
        << request;
  }

  std::vector<std::int64_t> table;

 private:
  double* head_of(int layer, int request, int side, int token, int head) {
    const std::int64_t page = layer * layer_pages_ + table[request * columns_ + token / b_.page_size];
    return cache_.head(side, page * b_.page_size + token % b_.page_size, head);
  }

  template <class Index>
  doubles run_with(int first, int count, int columns, int replays) const {
    const device_buffer<Index> pages(std::vector<Index>(table.begin(), table.end())),
        lengths(std::vector<Index>(b_.lengths.begin(), b_.lengths.end()));
    const doubles rows(x_.begin() + first * s_.hidden, x_.begin() + (first + count) * s_.hidden);
    const device_matrix<T> start(count, s_.hidden, {0, s_.gap}, rows), x(count, s_.hidden, {0, s_.gap});
    const std::size_t bytes =
        ww::layers_workspace_bytes(count, {s_.hidden, s_.inner, s_.group * s_.cache_heads}, shape_, columns);
    const device_buffer<std::uint8_t> room(bytes);
    const auto queue = [&](cudaStream_t stream) {
      test::check(cudaMemcpyAsync(x.view().data, start.view().data, count * x.view().stride * sizeof(T),
                                  cudaMemcpyDefault, stream));
      test::check(ww::decode_layers(x.view(), model_.on_device(), on_device_,
                                    {ww::matrix{pages.data() + first * columns_, count, columns, columns_},
                                     lengths.data() + first, angles_on_device_.view()},
                                    {room.data(), bytes}, stream));
    };
    if (replays == 0) {
      queue(nullptr);
    } else {
      test::replay(replays, queue);
    }
    room.read();
    return x.read();
  }

  model_settings s_;
  batch b_;
  test::test_model<T, Weight> model_;
  int columns_;
  int layer_pages_;
  ww::cache_shape shape_;
  test::test_cache<T> cache_;
  ww::kv_cache<T> on_device_;
  doubles x_, angles_;
  device_matrix<float> angles_on_device_;
};

template <class T, class Weight>
void expect_step(const model_settings& s, const batch& b) {
  SCOPED_TRACE(testing::Message() << "seed " << s.seed << ", " << b.count() << " requests, head size "
                                  << s.head_size << ", group " << s.group);
  step_case<T, Weight> own(s, b);
  const doubles all = own.run();
  own.expect_right(all);
  own.expect_the_same_alone(all, test::chooser(s.seed).from(0, b.count() - 1));
}

template <class T, class Weight>
void expect_random_step(unsigned seed, int most_requests, int most_width, int most_length) {
  test::chooser choose(seed);
  model_settings s{choose.from(1, 2),
                   64 * choose.from(1, most_width / 64),
                   64 * choose.from(1, most_width / 64),
                   choose.from(1, 3),
                   choose.among({1, 2, 3}),
                   choose.among({64, 64, 128}),
                   choose.one_in(2),
                   choose.one_in(2),
                   false,
                   choose.among({ww::gating::silu, ww::gating::gelu}),
                   choose.among({0, 16}),
                   seed};
  batch b{std::vector<int>(std::min(choose.among({1, 2, 3, 8, 9, 17, 32}), most_requests)),
          choose.among({1, 7, 16}),
          choose.among({test::cache_order::tokens_first, test::cache_order::values_after_keys}),
          choose.one_in(2)};
  for (int& each : b.lengths)
    each = choose.one_in(3) ? choose.among({-1, 0, 1, 16, 17}) : choose.from(1, most_length);
  expect_step<T, Weight>(s, b);
}

void expect_random_steps(unsigned first_seed, unsigned count, int most_requests, int most_width,
                         int most_length) {
  for (unsigned seed = first_seed; seed < first_seed + 2 * count; seed += 2) {
    expect_random_step<bf16, bf16>(seed, most_requests, most_width, most_length);
    expect_random_step<__half, __nv_fp8_e4m3>(seed + 1, most_requests, most_width, most_length);
  }
}

TEST(decode_layers, of_random_models) { expect_random_steps(0, 3, 9, 128, 50); }

TEST(decode_layers_soak, of_random_models) {
  expect_random_steps(1000, 12, 32, 2400, 300);
  expect_random_steps(2000, 3, 9, 256, 9000);
}

TEST(decode_layers, of_rows_that_are_longer_than_a_chunk) {
  for (const int count : {1, 3, 17})
    expect_step<bf16, bf16>({1, 64, count == 1 ? 3136 : 1088}, {std::vector<int>(count, 2)});
  expect_step<bf16, bf16>({1, 2112, 64}, {{3, 1}});
}

TEST(decode_layers, with_scales_of_blocks) {
  expect_step<__half, __nv_fp8_e4m3>({2, 256, 128, 1, 2, 64, false, false, true}, {{5, 20}});
}

TEST(decode_layers, of_more_heads_than_a_block_takes_at_once) {
  expect_step<bf16, bf16>({1, 64, 64, 3, 1, 256, true}, {{40, 1}});
  expect_step<bf16, bf16>({1, 64, 64, 1, 8, 64, true}, {{19}});
}

TEST(decode_layers, uses_its_workspace_again_in_later_layers_and_replays) {
  step_case<bf16, bf16> own({7}, {{20, 3}});
  own.expect_right(own.run(2));
}

TEST(decode_layers, has_the_same_bits_whether_a_part_is_a_section_a_run_or_a_quarter) {
  // On four SMs the second request takes quarters alone, sections beside the first, and runs beside both.
  step_case<bf16, bf16> own({}, {{100, 2040, 200}});
  const doubles all = own.run();
  own.expect_right(all);
  own.expect_the_same_alone(all, 1);
  EXPECT_TRUE(test::same(own.row_of(own.run(0, 2, 128), 1), own.row_of(all, 1)));
}

TEST(decode_layers, of_sections_that_have_several_tiles) { expect_step<bf16, bf16>({}, {{2100}}); }

TEST(decode_layers_soak, has_the_same_bits_in_a_batch_that_fills_a_large_gpu) {
  for (const int count : {8, 32}) expect_step<bf16, bf16>({}, {std::vector<int>(count, 2040)});
}

bool is_all_nan(const doubles& all) {
  return std::all_of(all.begin(), all.end(), [](double x) { return std::isnan(x); });
}

TEST(decode_layers, gives_nan_to_a_request_whose_tokens_are_not_all_in_pages) {
  step_case<bf16, bf16> own({2}, {{40, 40, 40, 40}, 16, test::cache_order::tokens_first, true});
  const doubles right = own.run();
  // The second names a page of the next layer, and the third has no place for its new token.
  own.table[1] = -1;
  own.table[4] = 13;
  own.table[10] += std::int64_t{1} << 32;
  const doubles broken = own.run();
  for (int request = 0; request < 3; ++request)
    EXPECT_TRUE(is_all_nan(own.row_of(broken, request))) << request;
  EXPECT_TRUE(test::same(own.row_of(broken, 3), own.row_of(right, 3)));
  EXPECT_TRUE(is_all_nan(own.run(3, 1, 2)));
}

TEST(decode_layers, gives_nan_to_a_request_that_meets_the_new_token_of_another) {
  // Before sm_90 the last request has a launch of its own.
  step_case<bf16, bf16> own({2}, {{7, 3, 3, 2, 6, 6, 0, 0, 5}, 16});
  const doubles right = own.run();
  const auto share_page = [&](int request, int other) { own.table[2 * request] = own.table[2 * other]; };
  share_page(0, 8);
  share_page(1, 2);
  share_page(4, 3);
  const doubles shared = own.run();
  for (const int request : {0, 1, 2, 4}) EXPECT_TRUE(is_all_nan(own.row_of(shared, request))) << request;
  for (const int request : {3, 5, 8})
    EXPECT_TRUE(test::same(own.row_of(shared, request), own.row_of(right, request))) << request;
}

TEST(decode_layers, refuses_bad_arguments_and_writes_nothing) {
  const test::test_model<bf16, bf16> model({2, 64, 128, 2, 2, 64, true});
  const device_matrix<bf16> x(33, 64), memory(2, 16384);
  const device_matrix<float> angles(16, 64);
  const device_buffer<int> indices(100);
  const device_buffer<float> room(1 << 14);
  struct arguments {
    ww::matrix<bf16> x;
    ww::model_layers<bf16> model;
    ww::kv_cache<bf16> cache;
    ww::step_requests requests;
    ww::workspace room;
  };
  const auto refusal = [&](const char* reason, const std::function<void(arguments&)>& change) {
    arguments a{{x.view().data, 2, 64},
                model.on_device(),
                ww::dense_cache(memory.view().row(0), memory.view().row(1), {4, 16, 2, 64}),
                {ww::matrix{indices.data(), 2, 1}, indices.data() + 50, angles.view()},
                {room.data(), 4 << 14}};
    change(a);
    return test::refused(ww::decode_layers(a.x, a.model, a.cache, a.requests, a.room, nullptr), reason);
  };
  EXPECT_TRUE(refusal("at most 32", [](arguments& a) { a.x.rows = 33; }));
  EXPECT_TRUE(refusal("count of layers", [](arguments& a) { a.model.count = 0; }));
  EXPECT_TRUE(refusal("qkv does not have", [](arguments& a) { a.model.count = 1; }));
  EXPECT_TRUE(refusal("output does not have", [](arguments& a) { a.model.output.rows = 64; }));
  EXPECT_TRUE(refusal("gate_and_up does not have", [](arguments& a) { a.model.down.columns = 64; }));
  EXPECT_TRUE(refusal("down does not have", [](arguments& a) { a.model.down.rows = 64; }));
  EXPECT_TRUE(refusal("64, 128 or 256", [](arguments& a) { a.cache.shape.head_size = 32; }));
  EXPECT_TRUE(refusal("multiple of 64", [](arguments& a) { a.x.columns = 32; }));
  EXPECT_TRUE(refusal("1 to 8 query heads", [](arguments& a) { a.model.output.columns = 18 * 64; }));
  EXPECT_TRUE(refusal("same number of pages", [](arguments& a) { a.cache.shape.pages = 3; }));
  EXPECT_TRUE(
      refusal("not adjacent", [](arguments& a) { a.cache.values = {a.cache.values.data, 2048, 64, 1024}; }));
  EXPECT_TRUE(refusal("keys overlap its values", [](arguments& a) { a.cache.values = a.cache.keys; }));
  EXPECT_TRUE(refusal("a row for each request", [](arguments& a) { a.requests.page_table.rows = 1; }));
  EXPECT_TRUE(refusal("is empty", [](arguments& a) { a.requests.page_table.columns = 0; }));
  EXPECT_TRUE(refusal("is empty", [](arguments& a) { a.requests.cos_and_sin.rows = 0; }));
  EXPECT_TRUE(refusal("as wide as a head", [](arguments& a) { a.requests.cos_and_sin.columns = 32; }));
  EXPECT_TRUE(refusal("not aligned", [](arguments& a) { a.x.data += 1; }));
  EXPECT_TRUE(refusal("weights are not aligned", [](arguments& a) { a.model.qkv.data += 1; }));
  EXPECT_TRUE(refusal("norm's weights are not aligned", [](arguments& a) { a.model.key_norm += 1; }));
  EXPECT_TRUE(refusal("only one of", [](arguments& a) { a.model.key_norm = nullptr; }));
  EXPECT_TRUE(refusal("null", [](arguments& a) { a.model.mlp_norm = nullptr; }));
  EXPECT_TRUE(refusal("null", [](arguments& a) { a.requests.lengths = nullptr; }));
  EXPECT_TRUE(refusal("epsilon", [](arguments& a) { a.model.epsilon = NAN; }));
  EXPECT_TRUE(refusal("activation", [](arguments& a) { a.model.activation = ww::gating::none; }));
  EXPECT_TRUE(refusal("workspace is smaller", [](arguments& a) { a.room.bytes = 100; }));
  EXPECT_TRUE(refusal("workspace is not aligned", [&](arguments& a) { a.room.data = room.data() + 1; }));
  EXPECT_TRUE(refusal("overlaps", [](arguments& a) { a.model.down_bias = a.x.data; }));
  EXPECT_TRUE(refusal("overlaps", [&](arguments& a) { a.room.data = indices.data(); }));
  EXPECT_TRUE(refusal("overlap", [](arguments& a) { a.x.data = a.cache.keys.data; }));
  EXPECT_TRUE(x.is_untouched() && memory.is_untouched());
}

}  // namespace
