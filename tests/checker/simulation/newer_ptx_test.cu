// The results of the forms that PTX 9.2 to 9.5 added.
#include <cmath>
#include <numeric>

#include "checker/findings/blackwell/copies.cuh"
#include "checker/findings/blackwell/ptx_text.hpp"
#include "support/device_buffer.hpp"

namespace {

/// What the memory holds afterwards.
template <class T>
std::vector<T> after_ptx(const std::vector<T>& before, const std::string& body) {
  const test::device_buffer<T> memory(before);
  ptx_text::run(__FILE__, body, memory.data());
  return memory.read();
}

TEST(newer_ptx, mbarriers_know_their_layout_and_have_no_reports) {
  EXPECT_EQ(after_ptx(std::vector(9, 7), R"(
    .reg .b8 report;
    mbarrier.init.layout::v1.shared.b64 [bar], 2;
    mbarrier.init.shared.b64 [tile], 1;
    mbarrier.arrive.shared.b64 d0, [bar];
    mbarrier.test_wait.phase_type::primary.shared.b64 p0|p1, [bar], d0;
    mbarrier.arrive.shared.b64 _, [bar];
    mbarrier.test_wait.parity.phase_type::conditional.shared.b64 p1, [bar], 0;
    mbarrier.try_wait.parity.phase_type::primary.acquire.cta.shared.b64 p2|p3, report, [bar], 0, 1000;
    selp.u32 r0, 1, 0, p0; selp.u32 r1, 1, 0, p1; selp.u32 r2, 1, 0, p2; selp.u32 r3, 1, 0, p3;
    st.global.v4.u32 [memory], {r0, r1, r2, r3};
    mbarrier.check_layout.layout::v0.shared::cta.b64 p0, [bar];
    mbarrier.check_layout.layout::v1.shared::cta.b64 p1, [bar];
    mbarrier.check_layout.layout::v0.shared::cta.b64 p2, [tile];
    mbarrier.check_layout.layout::v1.shared::cta.b64 p3, [tile];
    selp.u32 r0, 1, 0, p0; selp.u32 r1, 1, 0, p1; selp.u32 r2, 1, 0, p2; selp.u32 r3, 1, 0, p3;
    st.global.v4.u32 [memory+16], {r0, r1, r2, r3};
    st.global.b8 [memory+32], report;)"),
            (std::vector{0, 1, 1, 0, 0, 1, 1, 0, 0}));
}

TEST(newer_ptx, a_bulk_load_may_ignore_bytes_at_both_ends) {
  test::bytes counted(64), expected(64);
  std::iota(counted.begin(), counted.end(), 0);
  for (int i = 0; i < 64; ++i) expected[i] = i >= 32 + 5 && i < 64 - 2 ? i - 32 : i;
  EXPECT_TRUE(test::same(after_ptx(counted, R"(
    mbarrier.init.shared.b64 [bar], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [bar], 32;
    cp.async.bulk.weak.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob [tile], [memory], 32, 5, 2, [bar];
    again: mbarrier.try_wait.parity.shared.b64 p0, [bar], 0; @!p0 bra again;
    .reg .b16 mask;
    mov.b16 mask, 0xffe0; cp.async.bulk.global.shared::cta.bulk_group.cp_mask [memory+32], [tile], 16, mask;
    mov.b16 mask, 0x3fff; cp.async.bulk.global.shared::cta.bulk_group.cp_mask [memory+48], [tile+16], 16, mask;
    cp.async.bulk.commit_group;
    cp.async.bulk.wait_group.sync_restrict::proxy::async 0;)"),
                         expected));
}

TEST(newer_ptx, an_atomic_sum_of_floats_keeps_subnormals_only_with_noftz) {
  EXPECT_EQ(after_ptx(std::vector(4, 1), R"(
    red.global.add.f32 [memory], 0f00000002;
    red.global.add.noftz.f32 [memory+4], 0f00000002;
    mov.b32 r1, 4;
    atom.global.add.noftz.v2.f32 {r2, r3}, [memory+8], {r1, r1};)"),
            (std::vector{0, 3, 5, 5}));
}

TEST(newer_ptx, sines_and_cosines_take_whole_turns) {
  for (const float turns : {0.0F, 0.125F, 0.3F, -0.4F, 0.5F, -0.75F, 17.9F}) {
    const std::vector<float> got = after_ptx(std::vector(4, turns), R"(
      ld.global.f32.proxy::readonly r1, [memory];
      sin.approx.2pi.ftz.f32 r2, r1;
      cos.approx.2pi.ftz.f32 r3, r1;
      st.global.v2.f32 [memory+8], {r2, r3};)");
    EXPECT_NEAR(got[2], std::sin(2 * M_PI * turns), 1e-7) << turns;
    EXPECT_NEAR(got[3], std::cos(2 * M_PI * turns), 1e-7) << turns;
  }
}

TEST(newer_ptx, a_carryless_product_has_two_halves) {
  // (x^63 + x + 1)(x^2 + x) = x^65 + x^64 + x^3 + x
  const std::vector<std::uint64_t> got = after_ptx<std::uint64_t>({0x8000'0000'0000'0003, 6, 0x12}, R"(
    ld.global.v2.u64 {d0, d1}, [memory];
    ld.global.u64 d2, [memory+16];
    clmad.lo.u64 d3, d0, d1, d2;
    clmad.hi.u64 d2, d0, d1, d2;
    st.global.v2.u64 [memory], {d3, d2};)");
  EXPECT_EQ(got, (std::vector<std::uint64_t>{0xa ^ 0x12, 0x3 ^ 0x12, 0x12}));
}

/// Whether the map of a tensor of that many bytes is in the large class after the instruction.
bool is_large_after(cuuint64_t bytes, const std::string& instruction) {
  const test::device_buffer<char> tensor(bytes);
  const CUtensorMap map =
      raw::encoded(tensor.data(), {CU_TENSOR_MAP_DATA_TYPE_UINT8, {16, bytes / 16}, {16}, {16, 1}});
  std::vector<cuuint64_t> words(std::begin(map.opaque), std::end(map.opaque));
  words.push_back(2);
  return after_ptx(words, "ld.global.u64 d0, [memory];" + instruction + R"(
    tensormap.query.alloc_class_large.global.b1024 p0, [memory];
    selp.u64 d1, 1, 0, p0;
    st.global.u64 [memory+128], d1;)")
             .back() == 1;
}

TEST(newer_ptx, a_tensor_map_has_an_allocation_class) {
  constexpr cuuint64_t large = 128 << 10, small = large - 16;
  const std::string replace = "tensormap.replace.tile.", address = replace + "global_address.";
  EXPECT_TRUE(is_large_after(large, ""));
  EXPECT_FALSE(is_large_after(small, ""));
  EXPECT_TRUE(is_large_after(small, replace + "alloc_large.global.b1024 [memory];"));
  EXPECT_FALSE(is_large_after(large, replace + "alloc_small.global.b1024 [memory];"));
  EXPECT_FALSE(is_large_after(large, address + "global.b1024.b64 [memory], d0;"));
  EXPECT_TRUE(is_large_after(large, address + "alloc_same.global.b1024.b64 [memory], d0;"));
  EXPECT_TRUE(is_large_after(small, address + "alloc_large.global.b1024.b64 [memory], d0;"));
}

}  // namespace
