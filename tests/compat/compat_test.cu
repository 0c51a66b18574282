// What each name of the drop-in headers does. A kernel leaves the line of a check that failed in `*failed`.
#include <warpwise/compat/cute.cuh>
#include <warpwise/compat/deepspeed.cuh>
#include <warpwise/compat/mooncake.cuh>
#include <warpwise/compat/sglang.cuh>
#include <warpwise/float_formats.cuh>
#include <warpwise/host.cuh>

#include "support/device_buffer.hpp"

#define CHECK(condition) ((condition) ? 0 : atomicMax(failed, __LINE__))

namespace {

using byte = std::uint8_t;

/// `in` has bytes 1, 2, 3 and so on, modulo 251. `out` has 4,096 zeros.
void expect_success(void (*kernel)(int*, const byte*, byte*), dim3 threads, unsigned blocks = 1) {
  test::bytes counting(4096);
  for (std::size_t i = 0; i < counting.size(); ++i) counting[i] = i % 251 + 1;
  const test::device_buffer<byte> in(counting), out(test::bytes(4096));
  const test::device_buffer<int> failed(std::vector{0});
  warpwise::launch_config config{blocks, threads};
  config.cooperative = true;
  test::check(warpwise::launch(config, kernel, failed.data(), in.data(), out.data()));
  EXPECT_EQ(failed.read()[0], 0);
  out.read();
}

/// Whether `bytes` has `count` bytes of the input from `first`, or that many zeros, and then `after`.
__device__ bool holds(const byte* bytes, int count, int first, bool copied, byte after) {
  for (int i = 0; i < count; ++i)
    if (bytes[i] != (copied ? (first + i) % 251 + 1 : 0)) return false;
  return bytes[count] == after;
}

template <int Size, mem_access::LoadPolicy Load, mem_access::StorePolicy Store>
__device__ void move_through_registers(int* failed, const byte* in, byte* out) {
  byte registers[Size + 2];
  byte* unaligned = registers + 1;
  unaligned[Size] = 9;
  mem_access::load_global<Size, Load>(unaligned, in + 16);
  mem_access::store_global<Size, Store>(out, unaligned);
  CHECK(holds(unaligned, Size, 16, true, 9) && holds(out, Size, 16, true, 0));
  mem_access::load_global<Size, Load>(unaligned, nullptr, in == nullptr);
  CHECK(holds(unaligned, Size, 0, false, 9));
  mem_access::load_global<Size, Load>(unaligned, in + 32, in != nullptr);
  CHECK(holds(unaligned, Size, 32, true, 9));
  if constexpr (Size > 2) {
    __shared__ int4 staged;
    mem_access::store_shared<Size>(&staged, unaligned);
    for (const bool wanted : {false, true}) {
      mem_access::load_shared<Size>(unaligned, &staged, wanted);
      CHECK(holds(unaligned, Size, 32, wanted, 9));
    }
    unaligned[0] = 0;
    mem_access::load_shared<Size>(unaligned, &staged);
    CHECK(holds(unaligned, Size, 32, true, 9));
  }
}

template <int Size>
__device__ void move_with_each_policy(int* failed, const byte* in, byte* out) {
  using load = mem_access::LoadPolicy;
  using store = mem_access::StorePolicy;
  move_through_registers<Size, load::CacheAll, store::Writeback>(failed, in, out + 96 * Size);
  move_through_registers<Size, load::CacheGlobal, store::CacheGlobal>(failed, in, out + 96 * Size + 32);
  move_through_registers<Size, load::CacheStreaming, store::CacheStreaming>(failed, in, out + 96 * Size + 64);
}

__global__ void accesses(int* failed, const byte* in, byte* out) {
  move_with_each_policy<2>(failed, in, out);
  move_with_each_policy<4>(failed, in, out);
  move_with_each_policy<8>(failed, in, out);
  move_with_each_policy<16>(failed, in, out);
  mem_access::BufferTracker<3> tracker;
  for (int i = 0; i < 7; ++i) CHECK(tracker.current_state == i % 3 && tracker.get() == i % 3);
}

TEST(deepspeed, loads_and_stores) { expect_success(accesses, 1); }

/// Size 0 stands for the _cg forms.
template <int Size>
__device__ void copy_in_each_way(int* failed, const byte* in) {
  using namespace mem_access;
  __shared__ __align__(16) byte slots[5][32];
  constexpr int size = Size == 0 ? 16 : Size;
  for (const bool p : {false, true}) {
    memset(slots, 9, sizeof slots);
    if constexpr (Size == 0) {
      memcpy_async_cg(slots[0], in);
      memcpy_async_nop_cg(slots[1], in, p);
      memcpy_async_zero_cg(slots[2], in, p);
      memcpy_async_zero_nop_cg(slots[3], in, p, true);
      memcpy_async_zero_nop_cg(slots[4], in, p, false);
    } else {
      memcpy_async<Size>(slots[0], in);
      memcpy_async_nop<Size>(slots[1], in, p);
      memcpy_async_zero<Size>(slots[2], in, p);
      memcpy_async_zero_nop<Size>(slots[3], in, p, true);
      memcpy_async_zero_nop<Size>(slots[4], in, p, false);
    }
    memcpy_async_fence();
    memcpy_async_wait<0>();
    CHECK(holds(slots[0], size, 0, true, 9) && (p ? holds(slots[1], size, 0, true, 9) : slots[1][0] == 9));
    CHECK(holds(slots[2], size, 0, p, 9) && holds(slots[3], size, 0, p, 9) && slots[4][0] == 9);
  }
}

__global__ void copies(int* failed, const byte* in, byte*) {
  copy_in_each_way<0>(failed, in);
  copy_in_each_way<4>(failed, in);
  copy_in_each_way<8>(failed, in);
  copy_in_each_way<16>(failed, in);
  __shared__ __align__(4) byte stages[3][4];
  for (int i = 0; i < 3; ++i) {
    mem_access::memcpy_async<4>(stages[i], in + 4 * i);
    mem_access::memcpy_async_fence();
  }
  for (int i = 0; i < 3; ++i) {
    mem_access::tail_complete_wait<3>(2 - i);
    CHECK(stages[i][0] == 4 * i + 1);
  }
}

TEST(deepspeed, asynchronous_copies) { expect_success(copies, 1); }

/// Block 0 sends one payload behind each kind of flag.
__global__ void messages(int* failed, const byte* in, byte* out) {
  using namespace mooncake::device;
  auto* payloads = reinterpret_cast<int4*>(out);
  auto* flags = reinterpret_cast<int*>(out + 256);
  auto* wide_flag = reinterpret_cast<std::uint64_t*>(out + 512);
  const int kind = static_cast<int>(threadIdx.x) / 32;
  mc_bar_init();
  if (blockIdx.x == 0) {
    if (threadIdx.x % 32 == 1) mc_st_na(payloads + kind, mc_ld_nc(reinterpret_cast<const int4*>(in) + kind));
    // Warps 0 and 2 meet, and 1 and 3.
    mc_bar_sync(1 + kind % 2, 64);
    mc_fence();
    if (threadIdx.x == 64) mc_st_release(flags, -1);
    if (threadIdx.x == 96) mc_st_release_u32(reinterpret_cast<std::uint32_t*>(flags + 1), 1);
    if (threadIdx.x == 0) CHECK(mc_atomic_add_release(flags + 2, 5) == 0);
    if (threadIdx.x == 32) mc_st_release_u64(wide_flag, 1ULL << 40);
  } else if (threadIdx.x % 32 == 0) {
    const int expected[] = {-1, 1, 5};
    while (kind < 3 ? mc_ld_acquire(flags + kind) != expected[kind]
                    : mc_ld_acquire_u64(wide_flag) != 1ULL << 40)
      continue;
    CHECK(out[16 * kind + 15] == 16 * kind + 16);
  }
  out[1024 + blockIdx.x * 128 + threadIdx.x] = 1;
  mc_fence_barrier_fence();
  CHECK(out[1024 + blockIdx.x * 128 + 127 - threadIdx.x] == 1);
  mc_grid_sync();
  CHECK(out[1024 + (1 - blockIdx.x) * 128] == 1);

  const int word = mc_ld_nc_s32(reinterpret_cast<const int*>(in));
  CHECK(mc_bswap32(word) == 0x01020304 && mc_bswap16(word) == 0x0102);
  CHECK(__float_as_int(mc_ld_nc_f32(reinterpret_cast<const float*>(in))) == word);
  CHECK(mc_bswap64(mc_ld_nc_s64(reinterpret_cast<const std::int64_t*>(in))) == 0x0102030405060708);
}

TEST(mooncake, flags_barriers_and_byte_swaps) { expect_success(messages, 128, 2); }

enum class choice { SUM, MAX, MIN };  // NOLINT(readability-identifier-naming): as SGLang spells them

__global__ void reductions(int* failed, const byte*, byte*) {
  using namespace device::warp;
  static_assert(std::is_same_v<mask_t, std::uint32_t> && kFullMask == ~0U);
  const int lane = static_cast<int>(mem_access::lane_id());
  const auto x = static_cast<float>(lane);
  CHECK(lane == threadIdx.x % 32);
  CHECK(reduce_sum(lane) == 496 && reduce_sum(x) == 496 && reduce_max(-x) == 0 &&
        reduce_min(1LL * -lane) == -31);
  CHECK((reduce<choice::SUM, 8>(x) == (lane & ~7) * 8 + 28 &&
         reduce<choice::MAX, 8, false>(lane) == 24 + lane % 8));
  CHECK((reduce<choice::MIN, 1>(x) == x && reduce_sum<32, false>(x) == x && reduce_sum<1, false>(1) == 32));
  CHECK(__high2float(reduce_max(__floats2half2_rn(x, -x - 1))) == -1);
  CHECK(__low2float(reduce_sum<4>(__floats2bfloat162_rn(2, x))) == 8 && reduce_sum(float2{1, x}).y == 496);
  CHECK(inclusive_sum(lane, 2) == 2U * lane + 2 && reduce_sum(elect_one_lane() ? 1 : 0) == 1);
  // Only the lanes of the mask count, whether or not it covers whole runs.
  if (lane < 11) {
    CHECK(reduce_sum(x, 0x7ff) == 55 && reduce_sum(lane, 0x7ff) == 55 && reduce_max(-x - 1, 0x7ff) == -1);
    CHECK((reduce_sum<8>(x, 0x7ff) == (lane < 8 ? 28 : 27) &&
           reduce_sum<8, false>(1, 0x7ff) == (lane % 8 < 3 ? 2 : 1)));
  }
}

TEST(sglang, reductions_and_scans) { expect_success(reductions, 64); }

template <int Bytes>
__device__ void copy_there_and_back(int* failed, const byte* in, byte* out, int offset) {
  __shared__ __align__(16) byte staged[Bytes + 16];
  device::warp::copy_bytes<Bytes>(in + offset, staged + offset);
  __syncwarp();
  device::warp::copy_bytes<Bytes>(staged + offset, out + offset);
  __syncwarp();
  CHECK(holds(out + offset, Bytes, offset, true, 0));
}

__global__ void rows(int* failed, const byte* in, byte* out) {
  copy_there_and_back<4>(failed, in, out, 4);
  copy_there_and_back<576>(failed, in, out + 64, 4);
  copy_there_and_back<768>(failed, in, out + 1024, 8);
  copy_there_and_back<1024>(failed, in, out + 2048, 0);
}

TEST(sglang, copies_with_only_the_promised_alignment) { expect_success(rows, 32); }
TEST(sglang, copies_in_a_narrow_block) { expect_success(rows, {4, 8}); }

__global__ void newer_reductions(int* failed, const byte*, byte*) {
  using namespace sglang::device::warp;
  static_assert(kFullMask == ~0U && kFullWidth == 32);
  const int lane = static_cast<int>(get_lane_id());
  const auto x = static_cast<float>(lane);
  CHECK(lane == threadIdx.x % 32 && get_lane_id<8>() == threadIdx.x % 8);
  CHECK((reduce_sum(lane) == 496 && reduce_max<1, 4>(x) == (lane | 3) && reduce_min<8>(x) == (lane & ~7)));
  CHECK((reduce<choice::MAX, 32, 8>(lane) == 24 + lane % 8 && reduce_sum<4, 16>(1) == 4 &&
         reduce_sum<4, 4>(x) == x));
  // The order of the widths is that of the sums: 2^24 absorbs a 1, but not a 2.
  const float term = lane % 4 == 0 ? 0x1p24F : lane % 4 == 1 ? 0 : 1;
  CHECK((reduce_sum<1, 4>(term) == 0x1p24F + 2 && reduce_sum<4, 1>(term) == 0x1p24F));
  CHECK(broadcast(x, 5) == 5 && broadcast<8>(1LL * lane, 3) == (lane & ~7) + 3);
  CHECK(reduce_sum(elect_one_lane() ? 1 : 0) == 1);
}

TEST(sglang_0_5_21, reductions) { expect_success(newer_reductions, 64); }

__global__ void newer_scans(int* failed, const byte*, byte*) {
  using namespace sglang::device::warp;
  const unsigned lane = threadIdx.x % 32;
  CHECK(inclusive_sum(1U, lane) == lane + 1 && inclusive_sum(0.5F) == 0.5F * static_cast<float>(lane + 1));
  CHECK(inclusive_sum<8>(1U) == lane % 8 + 1 && inclusive_sum<8>(1U, lane) == lane % 8 + 1);
  CHECK((inclusive_sum<32, 32, 1>(1U) == 32 - lane &&
         inclusive_sum<32, 8, 2>(1U) == (lane < 8 ? (9 - lane) / 2 : 1)));
  CHECK((inclusive_sum<32, 1, 4>(1U) == min(lane + 1, 4U) && inclusive_sum<32, 4, 32>(1U) == lane / 4 + 1));
  CHECK((inclusive_max(lane % 5) == min(lane, 4U) && inclusive_min<16>(lane) == (lane & 16)));
  CHECK((inclusive_reduce<choice::MAX, 4, 4, 1>(lane) == (lane | 3)));
  // Only the lanes of the mask count.
  constexpr unsigned some = 0x00ff'0b6d;
  if ((some >> lane & 1) != 0) {
    CHECK(inclusive_sum(1, lane, some) == __popc(some << (31 - lane)));
    CHECK((inclusive_sum<8, 8, 1>(1, lane % 8, some) == __popc((some & 0xffU << (lane & ~7U)) >> lane)));
  }
}

TEST(sglang_0_5_21, scans_take_the_value_first) { expect_success(newer_scans, 64); }

template <int Bytes, std::int64_t Pattern, int Piece>
__device__ void load_and_store(int* failed, const byte* in, byte* out) {
  using namespace sglang::device::warp;
  static_assert(LoadStorePattern::get_vec_bytes<Bytes, Pattern>() == Piece);
  store_bytes<Bytes, Pattern>(out + Piece, load_bytes<Bytes, Pattern>(in + Piece));
  __syncwarp();
  CHECK(holds(out + Piece, Bytes, Piece, true, 0));
}

__global__ void newer_rows(int* failed, const byte* in, byte* out) {
  using pattern = sglang::device::warp::LoadStorePattern;
  load_and_store<6, pattern::WARP_UNIFORM_16B, 2>(failed, in, out);
  load_and_store<33, pattern::MAX_GMEM, 1>(failed, in, out + 16);
  load_and_store<576, pattern::WARP_UNIFORM_16B, 4>(failed, in, out + 64);
  load_and_store<768, pattern::WARP_UNIFORM_16B, 8>(failed, in, out + 1024);
  load_and_store<1152, pattern::MAX_GMEM, 16>(failed, in, out + 2048);
}

TEST(sglang_0_5_21, moves_rows_in_the_promised_pieces) { expect_success(newer_rows, 32); }

template <class Shuffle>
__device__ void transpose_twice(int* failed, unsigned distance) {
  const unsigned lane = mem_access::lane_id(), lower = lane & ~distance, row = (lane & distance) != 0 ? 1 : 0;
  const typename Shuffle::SRegisters from{10 * lane, 10 * lane + 1};
  typename Shuffle::DRegisters to{};
  Shuffle::copy(from[0], from[1], to[0], to[1]);
  CHECK(to[0] == 10 * lower + row && to[1] == 10 * (lower + distance) + row);
  Shuffle::copy(to[0], to[1], to[0], to[1]);
  CHECK(to[0] == from[0] && to[1] == from[1]);
}

__global__ void transposes(int* failed, const byte*, byte*) {
  transpose_twice<cute::SM50_Shuffle_U32_2x2Trans_XOR1>(failed, 1);
  transpose_twice<cute::SM50_Shuffle_U32_2x2Trans_XOR4>(failed, 4);
}

TEST(cute, transposes_apart_and_in_place) { expect_success(transposes, 32); }
TEST(cute, transposes_in_a_narrow_block) { expect_success(transposes, {1, 32}); }

}  // namespace
