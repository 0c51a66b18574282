// Uses every kind of primitive, and checks the results itself. It needs no standard header, so any compiler can build it.
// Launch one block of 128 threads on 4,096 zeroed words. Word 0 ends as 1, or as the line of a check that failed.
#include <warpwise/float_formats.cuh>
#include <warpwise/select.cuh>
#include <warpwise/warpwise.cuh>

#if !WARPWISE_DETAIL_AMD
#include <warpwise/exchange.cuh>
#include <warpwise/tile.cuh>
#endif

namespace ww = warpwise;
using ww::scope;

#define EXPECT(condition) \
  ((condition) ? void() : ww::update(memory, __LINE__, ww::op::max, ww::relaxed<scope::device>))

namespace {

constexpr int threads = 128;
__device__ constexpr ww::block<threads> whole_block{};
using tile = ww::vec<int, threads>;

/// Leaves word i of `values` as i.
__device__ void accesses(int* memory, int* values, int rank) {
  ww::store(values + 4 * rank, ww::vec<int, 4>{4 * rank, 4 * rank + 1, 4 * rank + 2, 4 * rank + 3},
            ww::cache::streaming);
  ww::store_if(false, values, -1, ww::l2::evict_last);
  ww::sync(whole_block);
  EXPECT(ww::load_vec<8>(values + 8, ww::l1::no_allocate, ww::l2::prefetch_128)[7] == 15);
  EXPECT(ww::load_or(rank < 5, values + rank, -1, ww::cache::l2) == (rank < 5 ? rank : -1));
  EXPECT(ww::byteswap(0x01020304U + rank) == (0x04030201U + (rank << 24)));

  __shared__ tile staged;
  ww::fill(whole_block, staged.data(), 7, sizeof staged);
  ww::sync(whole_block);
  ww::copy(whole_block, staged.data() + 1, values + 2, (threads - 1) * sizeof(int));
  ww::sync(whole_block);
  EXPECT(staged[rank] == (rank == 0 ? 7 : rank + 1));
  ww::store_bytes(whole_block, values + 512,
                  ww::load_bytes(whole_block, values, ww::bytes<1024>, ww::aligned<16>));
  ww::sync(whole_block);
  EXPECT(values[512 + 2 * rank] == 2 * rank);

  auto sums = ww::convert<float>(ww::convert<__half>(ww::vec<float, 2>{0.5F, static_cast<float>(rank)}));
  ww::accumulate(sums, ww::convert<__half>(sums));
  EXPECT(sums[0] == 1 && sums[1] == 2.0F * rank && ww::approximate_exp2(sums[0]) > 1.99F);

  const auto scale = ww::convert<ww::ue8m0>(sums[0] * 3);
  const auto packed = ww::convert<ww::e2m1x2>(ww::vec<float, 4>{2.5F, -9, 0.75F, 0.2F} * sums[0]);
  EXPECT(ww::convert<float>(scale) == 4 && ww::convert<ww::ue8m0>(sums[0] * 3, ww::toward_zero).bits == 128);
  EXPECT(packed[0].bits == 0xf4 && packed[1].bits == 0x02 && ww::convert<float>(packed)[1] == -6);

  const auto halves = ww::convert<__half>(sums);
  const auto mapped = ww::map([](float x, float y) { return x + y; }, halves * halves - halves, -sums / 2);
  EXPECT(ww::convert<float>(mapped)[0] == -0.5F && ww::approximate_reciprocal(sums[0]) == 1);
  ww::sync(whole_block);
  ww::store_first(rank == 0 ? 3 : 0, values + 512, ww::load_first<4>(2, values + 4, 9));
  EXPECT(rank != 0 || (values[513] == 5 && values[514] == 9 && values[515] == 3));
}

__device__ void collectives(int* memory, int rank) {
  constexpr int last = ww::warp_size - 1;
  const int lane = ww::lane_id();
  EXPECT(ww::warp_id() == rank / ww::warp_size);
  EXPECT(ww::reduce(ww::warp{}, static_cast<float>(lane), ww::op::max) == last);
  EXPECT(ww::reduce(ww::lanes<4, 8>{}, 1LL, ww::op::sum) == 4);
  EXPECT(ww::arg_min(ww::warp{}, static_cast<double>(-lane), lane).index == last);
  EXPECT(ww::reduce_scatter(ww::warp{}, ww::vec<int, 2>{1, 2}, ww::op::sum) ==
         (lane % 2 + 1) * ww::warp_size);
  EXPECT(ww::shuffle_down(ww::lanes<8>{ww::whole_warp}, lane, 1) == (lane % 8 == 7 ? lane : lane + 1));
  EXPECT(ww::transpose(ww::lanes<2>{}, ww::vec<int, 2>{lane, lane})[1] == (lane | 1));
  EXPECT(ww::last_lane(ww::ballot(ww::warp{}, true)) == last && ww::all(whole_block, rank >= 0));
  const ww::masked_lanes alike{ww::match(ww::warp{}, lane % 2)};
  EXPECT(ww::inclusive_scan(alike, 1, ww::op::sum) == lane / 2 + 1);

  __shared__ ww::scratch<ww::tuple<int, float>> storage;
  const auto team = ww::with_scratch(whole_block, storage);
  EXPECT(ww::reduce(team, ww::tuple<int, float>{ww::elect(whole_block) ? 1 : 0, 1}, ww::op::sum).first == 1);
  EXPECT(ww::exclusive_scan(team, 2, ww::op::sum, ww::with_total).value == 2 * rank);
  EXPECT(ww::broadcast(team, rank, 99) == 99);
  ww::sync(whole_block);
  if constexpr (ww::target::has_cluster)
    EXPECT(ww::reduce(ww::cluster{}, 1, ww::op::sum, storage) == threads);
}

__device__ void selection(int* memory, int rank) {
  // The values are 0 to 255 in all, and each is its own index.
  ww::vec<int, 2> indices{rank * 37 % threads, threads + rank};
  ww::vec<float, 2> values{static_cast<float>(indices[0]), static_cast<float>(indices[1])};
  EXPECT(ww::from_ordered_key<float>(ww::ordered_key(-values[0])) == -values[0]);

  __shared__ ww::select_scratch counts;
  __shared__ ww::weighted_select_scratch weights;
  EXPECT(ww::kth_largest(whole_block, values, indices, 6, counts).index == 250);
  EXPECT(ww::top_cutoff(ww::warp{}, values, indices, 3, 3).count == 3);
  EXPECT(ww::kth_largest_by_weight(whole_block, values, indices, {2, 2}, 5, weights).index == 253);

  __shared__ ww::top_k_scratch<ww::block<threads>, 8> for_block;
  __shared__ ww::top_k_scratch<ww::warp, 4> for_warps[threads / ww::warp_size];
  const int of_block = ww::top_k<8>(whole_block, values, indices, for_block)[0].index;
  EXPECT(rank >= 8 || of_block == 255 - rank);
  const int of_warp = ww::top_k<4>(ww::warp{}, values, indices, for_warps[ww::warp_id()])[0].index;
  EXPECT(ww::lane_id() >= 4 || of_warp == threads + (rank ^ (ww::warp_size - 1)));

  __shared__ ww::sort_scratch<ww::block<threads>, 2> for_sort;
  ww::sort(ww::warp{}, values, indices);
  ww::sort(whole_block, values, indices, for_sort);
  EXPECT(indices[1] == 254 - 2 * rank);
}

__device__ void ordering(int* memory, int rank) {
  int *counter = memory + 1, *flag = memory + 2;
  ww::fetch_add(counter, 1, ww::acq_rel<scope::device>);
  ww::fence(ww::seq_cst<scope::system>);
  ww::signal_store(whole_block, flag, 1, ww::release<scope::system>);
  EXPECT(ww::wait_until(
             whole_block, flag, [](int x) { return x == 1; }, ww::acquire<scope::system>,
             ww::timeout_ns(1'000'000'000))
             .value == 1);
  int expected = -1;
  EXPECT(!ww::compare_exchange(counter, expected, 0, ww::relaxed<scope::block>, ww::space::global) &&
         expected == threads);
  EXPECT(ww::exchange(memory + threads + rank, 1, ww::acquire<scope::cluster>) == 0);
  ww::sync(ww::grid{reinterpret_cast<ww::grid_state*>(memory + 3)});
#if !WARPWISE_DETAIL_AMD
  ww::sync(ww::warps<>{rank / 64 * 2, 2, 1 + rank / 64});
#endif
}

__device__ void copies(int* memory, int* values, int rank) {
  __shared__ ww::barrier<scope::block> bar;
  __shared__ tile staged;
  ww::init(whole_block, bar, threads);
  ww::load_bulk(whole_block, &staged, values, ww::bytes<sizeof staged>, bar);
  bar.arrive_and_wait();
  ww::store_bulk(whole_block, values + 1024, &staged, ww::bytes<sizeof staged>);
  ww::commit_bulk();
  ww::wait_bulk<0>(whole_block);
  EXPECT(values[1024 + rank] == rank);

  __shared__ ww::ring<tile, 2> ring;
  ww::pipelined(
      whole_block, ring, 3,
      [&](int i, tile& stage) {
        ww::copy_async(whole_block, &stage, values + i * threads, ww::bytes<sizeof stage>, ww::aligned<16>);
      },
      [&](int i, const tile& stage) { EXPECT(stage[rank] == i * threads + rank); });

  __shared__ ww::pipeline<tile, 2> pipe;
  ww::init(whole_block, pipe, ww::warp_size, threads - ww::warp_size);
  if (ww::warp_id() == 0) {
    auto producer = pipe.producer(ww::warp{});
    for (int i = 0; i < 3; ++i) {
      const auto stage = producer.acquire();
      stage.load_bulk(&stage.get(), values + i * threads, ww::bytes<sizeof(tile)>);
    }
  } else {
    auto consumer = pipe.consumer();
    for (int i = 0; i < 3; ++i) EXPECT(consumer.acquire().get()[rank] == i * threads + rank);
  }
  ww::invalidate(whole_block, pipe);
}

#if !WARPWISE_DETAIL_AMD
using patch = ww::swizzled_tile<short, 16, 16>;

__device__ void matrices_and_exchanges(int* memory, int rank) {
  __shared__ patch staged;
  for (int i = rank; i < 256; i += threads) staged(i / 16, i % 16) = static_cast<short>(i);
  ww::sync(whole_block);
  if (rank < ww::warp_size) {
    const auto turned = ww::load_matrices(ww::warp{}, staged, 0, 0, ww::transposed);
    ww::store_matrices(ww::warp{}, staged, 0, 0, turned);
    EXPECT(staged(1, 2) == 2 * 16 + 1);
  }

  const ww::packet_buffer<int> inbox(memory + 3072, threads);
  const auto round = ww::packet_round{0}.advance();
  ww::send_packet(inbox, rank ^ 64, rank, round, ww::relaxed<scope::system>);
  EXPECT(ww::receive_packet(inbox, rank, round, ww::relaxed<scope::system>).value == (rank ^ 64));
  const ww::peer_barrier<1> alone{{reinterpret_cast<ww::peer_barrier<1>::state*>(memory + 16)}, 1, 0};
  EXPECT(alone.arrive_and_wait(whole_block, 0).value == 0);
}
#endif

}  // namespace

#if !WARPWISE_DETAIL_AMD
/// Only compiled, since it needs a map.
extern "C" __global__ void by_tensor_map(const __grid_constant__ ww::tensor_map<patch> map) {
  __shared__ patch staged;
  __shared__ ww::barrier<scope::block> bar;
  ww::init(whole_block, bar, threads);
  ww::prefetch_tensor_map(map);
  ww::load_tile(whole_block, staged, map, {0, 0}, bar);
  bar.arrive_and_wait();
  ww::store_tile(whole_block, map, {16, 0}, staged);
  ww::commit_bulk();
  ww::wait_bulk<0>(whole_block);
}

/// Only compiled, since it needs dynamic shared memory.
extern "C" __global__ void by_stream(const int* values, int* out) {
  using item = ww::vec<int, 4>;
  ww::stream<item> items(ww::block<64>{}, {2}, 1);
  ww::prefetch(out);
  if (ww::warp_id() == 1) return items.feed_from(ww::constant(values)).load(0, 4);
  ww::dependency_wait(out);
  items.take([&](const item& stage) { out[threadIdx.x] = ww::reinterpret<ww::vec<short, 8>>(stage)[1]; });
}

#if WARPWISE_HAS_STANDARD_HEADERS
ww::status describe(ww::tensor_map<patch>& map, short* values) {
  return ww::make_tensor_map(map, {values, {32, 16}});
}
#endif
#endif

extern "C" __global__ void everything(int* memory) {
  ww::dependency_wait();
  ww::dependency_trigger();
  accesses(memory, memory + 1024, whole_block.rank());
  collectives(memory, whole_block.rank());
  selection(memory, whole_block.rank());
  ordering(memory, whole_block.rank());
  copies(memory, memory + 1024, whole_block.rank());
#if !WARPWISE_DETAIL_AMD
  matrices_and_exchanges(memory, whole_block.rank());
#endif
  ww::take_over_blocks(whole_block, [&](ww::block_index index) {
    ww::update(memory + index.x, 1, ww::op::max, ww::relaxed<scope::device>);
  });
}
