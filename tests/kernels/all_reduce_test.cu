// On one GPU the ranks are concurrent streams. So a test allocates and copies all that it needs before it starts any rank, queues each
// call on all ranks before the next call, and gives each rank only a few blocks.
#include <warpwise/kernels/all_reduce.cuh>

#include "kernels/block_scaled.hpp"
#include "kernels/overlap.hpp"
#include "kernels/quantized.hpp"
#include "kernels/test_ranks.hpp"

namespace ww = warpwise;
using test::check;
using test::device_matrix;
using test::doubles;

namespace {

using bf16 = __nv_bfloat16;
using fp8 = __nv_fp8_e4m3;
constexpr float epsilon = 1e-3F;
constexpr std::int64_t short_timeout_ns = 300'000'000;

/// The ranks' grids differ, which must not matter.
ww::all_reduce_options options_of(int rank, std::int64_t timeout_ns = 10'000'000'000) {
  return {{}, timeout_ns, 1 + (rank + 1) % 3};
}

bool are_all_nan(const doubles& values) {
  return std::all_of(values.begin(), values.end(), [](double each) { return std::isnan(each); });
}

/// The arguments of one call on every rank, and its results in float64.
template <class T, class Residual = T>
class call {
 public:
  call(const test::ranks& all, const test::shape& s, unsigned seed)
      : all_(all),
        shape_(s),
        weights_(test::random_values<Residual>(s.columns, seed)),
        residual_(test::random_values<Residual>(s.size(), seed + 1)) {
    all.for_each([&](int rank) {
      inputs_.push_back(test::random_values<T>(s.size(), seed + 2 + rank));
      // The ranks' matrices need not be aligned alike.
      of_rank_.emplace_back(rank % 2 == 0 ? s : test::shape{s.rows, s.columns, s.out, s.in}, inputs_.back(),
                            residual_, weights_);
    });
    all.synchronise();
  }

  struct arguments {
    arguments(const test::shape& s, const doubles& x, const doubles& before, const doubles& w)
        : in(s.rows, s.columns, s.in, x),
          out(s.rows, s.columns, s.out),
          residual(s.rows, s.columns, s.out, before),
          weights(1, s.columns, s.in, w) {}
    device_matrix<T> in, out;
    device_matrix<Residual> residual, weights;
  };

  const arguments& of(int rank) const { return of_rank_[rank]; }
  const doubles& weights() const { return weights_; }

  void start(int rank, const ww::all_reduce_options& options) const {
    const arguments& own = of(rank);
    all_.choose(rank);
    check(ww::all_reduce_add_rms_norm(own.out.view(), own.residual.view(), own.in.view(),
                                      own.weights.view().data, epsilon, all_.seen_by(rank),
                                      all_.stream_of(rank), options));
  }

  void start_all() const {
    all_.for_each([&](int rank) { start(rank, options_of(rank)); });
  }

  /// Gives every rank a new input.
  void refill(unsigned seed) {
    all_.for_each([&](int rank) {
      inputs_[rank] = test::random_values<T>(shape_.size(), seed + rank);
      std::vector<T> narrow(shape_.size());
      std::transform(inputs_[rank].begin(), inputs_[rank].end(), narrow.begin(), test::from_double<T>);
      check(cudaMemcpy(of(rank).in.view().data, narrow.data(), narrow.size() * sizeof(T),
                       cudaMemcpyHostToDevice));
    });
    all_.synchronise();
  }

  /// Checks that one more call has been added to every rank's residual, and returns that residual.
  const doubles& expect_added() {
    all_.synchronise();
    doubles exact = residual_;
    double largest_magnitudes = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      double magnitudes = std::abs(exact[i]);
      for (const doubles& input : inputs_) {
        exact[i] += input[i];
        magnitudes += std::abs(input[i]);
      }
      largest_magnitudes = std::max(largest_magnitudes, magnitudes);
    }
    residual_ = of(0).residual.read();
    // Each rank's term is one addition in f32.
    EXPECT_TRUE(test::close<Residual>(residual_, exact, largest_magnitudes * all_.count() * 0x1p-24));
    all_.for_each([&](int rank) {
      EXPECT_TRUE(test::same(of(rank).residual.read(), residual_)) << "rank " << rank;
      EXPECT_EQ(all_.faults_of(rank).missing | all_.faults_of(rank).mismatched, 0) << "rank " << rank;
    });
    return residual_;
  }

  void expect_results() { expect_results(&arguments::out, weights_); }

  void expect_results(device_matrix<T> arguments::* where, const doubles& weights) {
    SCOPED_TRACE(testing::Message() << all_.count() << " ranks, " << shape_);
    const doubles exact = test::rms_norm_of(expect_added(), weights, epsilon), first = (of(0).*where).read();
    EXPECT_TRUE(test::close<T>(first, exact));
    for (int rank = 1; rank < all_.count(); ++rank)
      EXPECT_TRUE(test::same((of(rank).*where).read(), first)) << "rank " << rank;
  }

 private:
  const test::ranks& all_;
  test::shape shape_;
  doubles weights_, residual_;
  std::vector<doubles> inputs_;
  std::deque<arguments> of_rank_;
};

test::shape random_shape(std::mt19937& random, int most_rows, int most_columns) {
  const auto up_to = [&](int most) { return static_cast<int>(random() % (most + 1)); };
  if (up_to(1) == 0) return {1 + up_to(most_rows - 1), 8 + up_to(most_columns - 8) / 8 * 8};
  return {1 + up_to(most_rows - 1), 1 + up_to(most_columns - 1), {up_to(3), up_to(2)}, {up_to(1), up_to(8)}};
}

TEST(all_reduce, takes_calls_of_any_shapes_and_types_on_one_workspace) {
  constexpr int most_rows = 6, most_columns = 400;
  for (int count = 2; count <= 8; ++count) {
    std::mt19937 random(count);
    const test::ranks all(count, ww::all_reduce_workspace_bytes<float>(count, 1 + count % 2, most_columns));
    const auto shape = [&] { return random_shape(random, most_rows, most_columns); };
    call<bf16> first(all, shape(), random());
    call<float> second(all, shape(), random());
    call<__half, float> third(all, shape(), random());
    call<bf16> fourth(all, shape(), random());
    // The host waits for none of them, so a rank may run a whole call ahead of another.
    first.start_all();
    second.start_all();
    third.start_all();
    fourth.start_all();
    first.expect_results();
    second.expect_results();
    third.expect_results();
    fourth.expect_results();
  }
}

TEST(all_reduce, takes_long_rows_and_more_rows_than_pass_at_once) {
  const test::ranks all(2, ww::all_reduce_workspace_bytes<bf16>(2, 2, 7168));
  for (const test::shape& s : {test::shape{3, 7168}, {1, 14'335, {1, 0}}, {300, 8}, {1, 1}}) {
    call<bf16> one(all, s, 1);
    // Rank 0 has the default grid, which leaves enough room for one small rank.
    one.start(0, {});
    one.start(1, options_of(1));
    one.expect_results();
  }
}

TEST(all_reduce, adds_in_the_order_of_the_ranks) {
  const test::ranks all(4, ww::all_reduce_workspace_bytes<float>(4, 1, 1));
  // In f32, the first 1 is lost and the second is kept.
  const double terms[] = {0x1p30, 1, -0x1p30, 1};
  std::deque<device_matrix<float>> in, residual;
  all.for_each([&](int rank) {
    in.emplace_back(1, 1, test::placement{}, doubles{terms[rank]});
    residual.emplace_back(1, 1, test::placement{}, doubles{0.5});
  });
  all.synchronise();
  all.for_each([&](int rank) {
    check(ww::all_reduce_add_rms_norm(in[rank].view(), residual[rank].view(), in[rank].view(), ww::no_weights,
                                      epsilon, all.seen_by(rank), all.stream_of(rank)));
  });
  all.for_each([&](int rank) { EXPECT_EQ(residual[rank].read(), doubles{1.5}); });
}

TEST(all_reduce, works_in_place_and_with_every_kind_of_weights) {
  const test::shape s{3, 100};
  const test::ranks all(3, ww::all_reduce_workspace_bytes<bf16>(3, s.rows, s.columns));
  const auto in_place = [&](const call<bf16>& one, auto weights_from) {
    all.for_each([&](int rank) {
      const auto& own = one.of(rank);
      check(ww::all_reduce_add_rms_norm(own.in.view(), own.residual.view(), own.in.view(),
                                        weights_from(own.weights.view().data), epsilon, all.seen_by(rank),
                                        all.stream_of(rank), options_of(rank)));
    });
  };
  call<bf16> unweighted(all, s, 1), as_gemma(all, s, 20);
  in_place(unweighted, [](const bf16*) { return ww::no_weights; });
  in_place(as_gemma, [](const bf16* stored) { return ww::one_plus(stored); });
  unweighted.expect_results(&call<bf16>::arguments::in, doubles(s.columns, 1));
  doubles weights = as_gemma.weights();
  for (double& each : weights) each += 1;
  as_gemma.expect_results(&call<bf16>::arguments::in, weights);
}

template <class T, class Fp8, class Scales>
void start_in_fp8(const test::ranks& all, const call<T>& one, int rank, const ww::matrix<Fp8>& out,
                  const Scales& scales) {
  const auto& own = one.of(rank);
  check(ww::all_reduce_add_rms_norm_fp8(out, scales, own.residual.view(), own.in.view(),
                                        own.weights.view().data, epsilon, all.seen_by(rank),
                                        all.stream_of(rank), options_of(rank)));
}

template <class T, class Fp8, class Scales>
void expect_fp8(const test::ranks& all, const test::shape& s, ww::scale_rounding rounding = {},
                ww::scale_layout layout = {}) {
  SCOPED_TRACE(s);
  std::deque<test::quantized<Fp8, Scales>> out;
  all.for_each([&](int) { out.emplace_back(s, rounding, layout); });
  call<T> one(all, s, 1);
  all.for_each([&](int rank) { start_in_fp8(all, one, rank, out[rank].values(), out[rank].scales()); });
  const doubles exact = test::rms_norm_of(one.expect_added(), one.weights(), epsilon);
  for (const auto& each : out) each.expect(exact);
}

TEST(all_reduce, gives_fp8_with_every_kind_of_scales) {
  const test::ranks all(2, ww::all_reduce_workspace_bytes<float>(2, 1, 4200));
  constexpr auto rounded = ww::scale_rounding::power_of_two;
  for (const test::shape& s : {test::shape{3, 256}, {2, 131, {1, 2}, {3, 1}}, {1, 4200}}) {
    expect_fp8<bf16, fp8, ww::group_scales>(all, s);
    expect_fp8<bf16, fp8, ww::row_scales>(all, s, rounded);
    expect_fp8<bf16, fp8, ww::tensor_scale>(all, s);
    expect_fp8<float, __nv_fp8_e5m2, ww::group_scales>(all, s, rounded, ww::scale_layout::column_major);
  }
}

TEST(all_reduce, gives_nvfp4_with_the_padding_of_its_tiles) {
  const test::ranks all(2, ww::all_reduce_workspace_bytes<float>(2, 3, 160));
  for (const test::shape& s : {test::shape{3, 160}, {35, 16, {1, 2}, {3, 1}}}) {
    SCOPED_TRACE(s);
    std::deque<test::block_scaled<ww::e2m1x2, ww::nvfp4_scales>> out;
    all.for_each([&](int) { out.emplace_back(s); });
    call<float> one(all, s, 1);
    all.for_each([&](int rank) {
      const auto& own = one.of(rank);
      check(ww::all_reduce_add_rms_norm_fp4(out[rank].values(), out[rank].scales(), own.residual.view(),
                                            own.in.view(), own.weights.view().data, epsilon,
                                            all.seen_by(rank), all.stream_of(rank), options_of(rank)));
    });
    const doubles exact = test::rms_norm_of(one.expect_added(), one.weights(), epsilon);
    for (const auto& each : out) each.expect(exact);
  }
}

TEST(all_reduce, gives_the_same_fp8_on_each_rank_and_in_each_layout) {
  constexpr int experts = 2, height = 3, rows = experts * height, columns = 200, groups = 2;
  const test::ranks all(2, ww::all_reduce_workspace_bytes<bf16>(2, rows, columns));
  all.choose(0);
  const device_matrix<fp8> first(rows, columns);
  const device_matrix<float> by_rows(rows, groups);
  all.choose(1);
  const device_matrix<fp8> second(rows, columns);
  const device_matrix<float> batched(experts * groups, height, {0, 1});
  call<bf16> one(all, {rows, columns}, 1);
  all.choose(0);
  start_in_fp8(all, one, 0, first.view(), by_rows.view());
  all.choose(1);
  start_in_fp8(all, one, 1, second.view(),
               ww::group_scales{batched.view(), {}, ww::scale_layout::column_major_batched});
  one.expect_added();
  EXPECT_TRUE(test::same(second.read(), first.read()));
  const doubles expected = by_rows.read(), actual = batched.read();
  for (int row = 0; row < rows; ++row) {
    for (int group = 0; group < groups; ++group)
      EXPECT_EQ(actual[(row / height * groups + group) * height + row % height],
                expected[row * groups + group]);
  }
}

/// Sets every count of rounds so that it soon wraps.
void skip_rounds(const test::ranks& all) {
  using layout_type = ww::kernels::detail::all_reduce_layout;
  const layout_type layout(all.count(), all.seen_by(0).bytes);
  const auto fill = [](ww::packet_round* first, std::int64_t count) {
    const std::vector late(count, ww::packet_round{0U - 3});
    check(cudaMemcpy(first, late.data(), count * sizeof *first, cudaMemcpyHostToDevice));
  };
  all.for_each([&](int rank) {
    void* own = all.seen_by(rank).of_rank[rank];
    for (const bool of_copies : {false, true}) fill(layout.slot_rounds(own, of_copies), layout.slots());
    fill(layout_type::signature_rounds(own), layout_type::most_places * layout_type::most_ranks);
  });
}

TEST(all_reduce, is_replayed_from_a_graph_between_other_calls_and_through_a_wrap_of_its_rounds) {
  for (const int count : {2, 8}) {
    const test::ranks all(count, ww::all_reduce_workspace_bytes<bf16>(count, 2, 72));
    skip_rounds(all);
    call<bf16> replayed(all, {3, 72}, 1), between(all, {1, 20}, 20);
    std::vector<cudaGraphExec_t> graphs(count);
    all.for_each([&](int rank) {
      cudaGraph_t captured = nullptr;
      check(cudaStreamBeginCapture(all.stream_of(rank), cudaStreamCaptureModeGlobal));
      replayed.start(rank, options_of(rank));
      check(cudaStreamEndCapture(all.stream_of(rank), &captured));
      check(cudaGraphInstantiate(&graphs[rank], captured, 0));
      check(cudaGraphDestroy(captured));
    });
    for (unsigned step = 0; step < 4; ++step) {
      replayed.refill(100 + 10 * step);
      all.for_each([&](int rank) { check(cudaGraphLaunch(graphs[rank], all.stream_of(rank))); });
      if (step % 2 == 1) between.start_all();
      replayed.expect_results();
      if (step % 2 == 1) between.expect_results();
    }
    for (cudaGraphExec_t each : graphs) check(cudaGraphExecDestroy(each));
  }
}

/// The fewest rows of that length that are sent as copies.
template <class T>
test::shape large_shape(int ranks, int columns) {
  const auto bytes_of_row = static_cast<std::int64_t>((ranks - 1) * columns * sizeof(T));
  return {static_cast<int>(ww::kernels::detail::least_bytes_sent_as_copies / bytes_of_row) + 1, columns};
}

TEST(all_reduce, takes_large_calls_between_small_ones_and_through_a_wrap_of_its_rounds) {
  for (const int count : {2, 8}) {
    const test::ranks all(count, ww::all_reduce_workspace_bytes<float>(count, 4, 1030));
    skip_rounds(all);
    call<float> first(all, large_shape<float>(count, 1030), 1),
        third(all, large_shape<float>(count, 100), 40);
    call<bf16> second(all, {3, 72}, 20);
    first.start_all();
    second.start_all();
    third.start_all();
    first.expect_results();
    second.expect_results();
    third.expect_results();
  }
}

void expect_failed(const test::ranks& all, const call<bf16>& one, int rank, ww::all_reduce_faults faults) {
  SCOPED_TRACE(testing::Message() << "rank " << rank);
  all.synchronise();
  EXPECT_EQ(all.faults_of(rank).missing, faults.missing);
  EXPECT_EQ(all.faults_of(rank).mismatched, faults.mismatched);
  EXPECT_TRUE(are_all_nan(one.of(rank).out.read()));
  EXPECT_TRUE(are_all_nan(one.of(rank).residual.read()));
}

TEST(all_reduce, names_missing_ranks_then_fails_at_once_until_it_is_zeroed) {
  const test::shape s{5, 40};
  const test::ranks all(5, ww::all_reduce_workspace_bytes<bf16>(5, 1, s.columns));
  call<bf16> before(all, s, 1), missed(all, s, 20), after(all, s, 40), afresh(all, s, 60);
  before.start_all();
  before.expect_results();
  const std::vector present{0, 2, 3};
  for (const int rank : present) missed.start(rank, options_of(rank, short_timeout_ns));
  for (const int rank : present) expect_failed(all, missed, rank, {0b10010, 0});
  // If this call waited, it would name ranks 2 and 3 as well.
  after.start(0, options_of(0));
  expect_failed(all, after, 0, {0b10010, 0});
  all.zero_workspaces();
  afresh.start_all();
  afresh.expect_results();
}

TEST(all_reduce, names_a_rank_that_misses_a_large_call) {
  const test::shape s = large_shape<bf16>(8, 2048);
  const test::ranks all(8, ww::all_reduce_workspace_bytes<bf16>(8, 2, s.columns));
  const call<bf16> missed(all, s, 1);
  for (int rank = 1; rank < 8; ++rank) missed.start(rank, options_of(rank, short_timeout_ns));
  all.synchronise();
  for (int rank = 1; rank < 8; ++rank) {
    EXPECT_EQ(all.faults_of(rank).missing & 1, 1) << "rank " << rank;
    EXPECT_TRUE(are_all_nan(missed.of(rank).out.read())) << "rank " << rank;
  }
}

TEST(all_reduce, gives_a_late_rank_only_the_rows_that_were_sent) {
  const test::shape s{3, 8};
  const test::ranks all(2, ww::all_reduce_workspace_bytes<bf16>(2, 1, s.columns));
  call<bf16> in_time(all, s, 1), late(all, s, 1);
  in_time.start_all();
  in_time.expect_results();
  late.start(0, options_of(0, short_timeout_ns));
  expect_failed(all, late, 0, {0b10, 0});
  late.start(1, options_of(1, short_timeout_ns));
  const doubles got = late.of(1).out.read(), right = in_time.of(1).out.read();
  EXPECT_TRUE(std::equal(got.begin(), got.begin() + s.columns, right.begin()));
  EXPECT_TRUE(are_all_nan({got.begin() + s.columns, got.end()}));
  EXPECT_EQ(all.faults_of(1).missing, 0b01);
}

TEST(all_reduce, gives_up_on_a_rank_that_stops_within_a_row) {
  const test::shape s{1, 16};
  const test::ranks all(2, ww::all_reduce_workspace_bytes<bf16>(2, 1, s.columns));
  call<bf16> one(all, s, 1);
  one.start(0, options_of(0, short_timeout_ns));
  all.synchronise();
  // Rank 1 finds the signature of rank 0, but none of its pieces.
  const ww::peer_workspaces peers = all.seen_by(1);
  const std::size_t signatures_end = ww::all_reduce_workspace_bytes<bf16>(2, 1, 0);
  check(cudaMemset(static_cast<char*>(peers.of_rank[1]) + signatures_end, 0, peers.bytes - signatures_end));
  all.synchronise();
  one.start(1, options_of(1, short_timeout_ns));
  expect_failed(all, one, 1, {0b01, 0});
}

TEST(all_reduce, names_a_rank_that_makes_another_call) {
  const test::ranks all(3, ww::all_reduce_workspace_bytes<bf16>(3, 1, 32));
  const call<bf16> usual(all, {1, 32}, 1), taller(all, {2, 32}, 20), narrower(all, {1, 31}, 40);
  const call<__half, float> of_halves(all, {1, 32}, 60);
  const auto expect_named = [&](const auto& odd) {
    all.zero_workspaces();
    usual.start(0, options_of(0));
    usual.start(1, options_of(1));
    odd.start(2, options_of(2));
    for (const int rank : {0, 1}) expect_failed(all, usual, rank, {0, 0b100});
    EXPECT_EQ(all.faults_of(2).mismatched, 0b011);
    EXPECT_TRUE(are_all_nan(odd.of(2).out.read()));
  };
  // A GPU may not load a kernel while another runs, so the second kernel runs once before any rank waits for it.
  of_halves.start_all();
  expect_named(taller);
  expect_named(narrower);
  expect_named(of_halves);
}

TEST(all_reduce, refuses_bad_arguments_and_writes_nothing) {
  const std::size_t bytes = ww::all_reduce_workspace_bytes<float>(2, 1, 8);
  const test::ranks all(2, bytes);
  all.choose(0);
  const device_matrix<float> output(4, 8), residuals(4, 8), input(4, 8);
  struct arguments {
    ww::matrix<float> out, residual, in;
    const float* weights;
    float epsilon;
    ww::peer_workspaces peers;
    ww::all_reduce_options options;
  };
  const auto run = [&](auto change) {
    arguments a{
        output.view(), residuals.view(), input.view(), input.view().data, epsilon, all.seen_by(0), {}};
    change(a);
    return ww::all_reduce_add_rms_norm(a.out, a.residual, a.in, a.weights, a.epsilon, a.peers, nullptr,
                                       a.options);
  };
  const auto resize = [](arguments& a, std::int64_t rows, std::int64_t columns) {
    for (ww::matrix<float>* each : {&a.out, &a.residual, &a.in}) *each = {each->data, rows, columns};
  };
  const auto expect = [&](const char* reason, auto change) {
    EXPECT_TRUE(test::refused(run(change), reason));
  };
  expect("differ in shape", [](arguments& a) { a.out.rows = 3; });
  expect("differ in shape", [](arguments& a) { a.residual.columns = 7; });
  expect("null", [](arguments& a) { a.in.data = nullptr; });
  expect("null", [](arguments& a) { a.weights = nullptr; });
  expect("stride", [](arguments& a) { a.residual.stride = 7; });
  expect("2^30", [&](arguments& a) { resize(a, 1, 1LL << 31); });
  expect("2^31", [&](arguments& a) { resize(a, 1LL << 31, 1); });
  expect("epsilon", [](arguments& a) { a.epsilon = -1; });
  expect("2 to 8", [](arguments& a) { a.peers.ranks = 1; });
  expect("2 to 8", [](arguments& a) { a.peers.ranks = 9; });
  expect("caller's rank", [](arguments& a) { a.peers.rank = 2; });
  expect("caller's rank", [](arguments& a) { a.peers.rank = -1; });
  expect("workspace is null", [](arguments& a) { a.peers.ranks = 3; });
  expect("16 bytes", [](arguments& a) { a.peers.of_rank[1] = static_cast<char*>(a.peers.of_rank[1]) + 8; });
  expect("two ranks overlap", [](arguments& a) { a.peers.of_rank[1] = a.peers.of_rank[0]; });
  expect("workspace overlaps", [](arguments& a) { a.in.data = static_cast<float*>(a.peers.of_rank[1]); });
  expect("workspace overlaps", [](arguments& a) { a.out.data = static_cast<float*>(a.peers.of_rank[0]); });
  expect("too small", [](arguments& a) { --a.peers.bytes; });
  expect("too small", [](arguments& a) { a.peers.bytes = 0; });
  expect("timeout", [](arguments& a) { a.options.timeout_ns = 0; });
  expect("most_blocks", [](arguments& a) { a.options.most_blocks = -1; });
  EXPECT_TRUE(run([&](arguments& a) { resize(a, 0, 8); }).ok());
  EXPECT_TRUE(run([&](arguments& a) { resize(a, 4, 0); }).ok());
  EXPECT_TRUE(output.is_untouched() && residuals.is_untouched());
  EXPECT_EQ(ww::all_reduce_workspace_bytes<float>(9, 1, 8), 0);
  EXPECT_EQ(ww::all_reduce_workspace_bytes<float>(2, 1000, 8),
            ww::all_reduce_workspace_bytes<float>(2, 128, 8));
}

TEST(all_reduce, refuses_overlapping_arguments) {
  const test::ranks all(2, ww::all_reduce_workspace_bytes<bf16>(2, 1, 8));
  all.choose(0);
  // A call that is accepted runs with no peer, and gives up.
  test::expect_overlaps_refused(
      {test::written(32), test::written(16), test::written(64), test::only_read(64), test::only_read(16)},
      [&](const test::places& at) {
        return ww::all_reduce_add_rms_norm_fp8(
            at[0].as<fp8>(4, 8), ww::row_scales{at[1]}, at[2].as<bf16>(4, 8), at[3].as<bf16>(4, 8),
            ww::one_plus<bf16>(at[4]), epsilon, all.seen_by(0), nullptr, options_of(0, 1));
      });
}

}  // namespace
