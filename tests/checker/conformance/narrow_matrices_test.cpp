// Blackwell's forms of mma, ldmatrix and stmatrix. The layouts are written out as the PTX manual gives them, and the values come from the toolkit's host code.
#include <bit>
#include <cmath>

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "ptx_kernel.hpp"

namespace {

class narrow_matrices : public testing::Test {
  void SetUp() override {
    if (test::device_arch() / 10 != 12) GTEST_SKIP();
  }
};

double value_of_element(const std::string& type, unsigned bits) {
  if (type == "ue8m0") return std::ldexp(1, static_cast<int>(bits) - 127);
  if (type == "e2m1") return __half2float(__nv_cvt_fp4_to_halfraw(bits, __NV_E2M1));
  if (type == "e2m3" || type == "e3m2")
    return __half2float(__nv_cvt_fp6_to_halfraw(bits, type == "e2m3" ? __NV_E2M3 : __NV_E3M2));
  return __half2float(__nv_cvt_fp8_to_halfraw(bits, type == "e5m2" ? __NV_E5M2 : __NV_E4M3));
}

struct product_form {
  std::string kind, a, b;
  /// Empty if there are no scales.
  std::string scale = {};
  int scales_in_row = 1;
  /// byte-id and thread-id
  std::array<int, 2> for_a = {}, for_b = {};
  bool names_size = true;

  int depth() const { return kind.starts_with("mxf4") ? 64 : 32; }

  std::string code() const {
    const auto selectors = [](std::array<int, 2> two) {
      return "{" + std::to_string(two[0]) + ", " + std::to_string(two[1]) + "}";
    };
    const std::string size = names_size ? ".scale_vec::" + std::to_string(scales_in_row) + "X" : "";
    return "mma.sync.aligned.m16n8k" + std::to_string(depth()) + ".row.col.kind::" + kind +
           (scale.empty() ? "" : ".block_scale" + size) + ".f32." + a + "." + b + ".f32" +
           (scale.empty() ? "" : "." + scale) +
           " {o0, o1, o2, o3}, {i0, i1, i2, i3}, {i4, i5}, {i6, i7, i8, i9}" +
           (scale.empty() ? ";" : ", i10, " + selectors(for_a) + ", i11, " + selectors(for_b) + ";");
  }
};

/// Elements are below 8 and have at most 4 bits, and scales are near 1, so every sum is exact in a float.
unsigned random_element(const std::string& type, std::mt19937& random) {
  const bool is_scale = type.starts_with('u');
  const unsigned count = type == "e2m1"                     ? 16
                         : type == "e2m3" || type == "e3m2" ? 64
                         : type == "ue4m3"                  ? 127
                                                            : 256;
  for (;;) {
    const unsigned bits = random() % count;
    const double size = std::fabs(value_of_element(type, bits));
    if (size < (is_scale ? 3 : 8) && std::fmod(size, is_scale ? 0.25 : 0.125) == 0 &&
        (size >= 0.5 || !is_scale))
      return bits;
  }
}

void expect_product(const product_form& form) {
  constexpr int inputs = 12;
  const int depth = form.depth(), in_word = depth / 8;
  std::mt19937 random(depth + form.scales_in_row);
  test::words in(32 * inputs);
  // Rows 16 to 23 are the columns of B.
  std::vector<std::vector<double>> rows(24, std::vector<double>(depth));
  for (int lane = 0; lane < 32; ++lane) {
    for (int word = 0; word < 6; ++word) {
      const std::string& type = word < 4 ? form.a : form.b;
      const int row = lane / 4 + (word < 4 ? word % 2 * 8 : 16), half = word < 4 ? word / 2 : word - 4;
      for (int i = 0; i < in_word; ++i) {
        const unsigned bits = random_element(type, random);
        rows[row][half * depth / 2 + lane % 4 * in_word + i] = value_of_element(type, bits);
        in[lane * inputs + word] |= bits << (i * 32 / in_word + (type == "e2m1" && depth == 32 ? 2 : 0));
      }
    }
    for (int i = 0; i < 4; ++i)
      in[lane * inputs + 6 + i] = std::bit_cast<std::uint32_t>(static_cast<float>(4 * lane + i));
    for (int i = 0; i < 8 && !form.scale.empty(); ++i)
      in[lane * inputs + 10 + i / 4] |= random_element(form.scale, random) << i % 4 * 8;
  }
  for (int row = 0; row < 24 && !form.scale.empty(); ++row) {
    const std::uint32_t scales =
        row < 16 ? in[(row % 8 * 4 + 2 * form.for_a[1] + row / 8) * inputs + 10] >> 8 * form.for_a[0]
                 : in[(row % 8 * 4 + form.for_b[1]) * inputs + 11] >> 8 * form.for_b[0];
    for (int k = 0; k < depth; ++k)
      rows[row][k] *= value_of_element(form.scale, scales >> k * form.scales_in_row / depth * 8 & 0xff);
  }
  test::words expected;
  for (int i = 0; i < 128; ++i) {
    const int lane = i / 4, row = lane / 4 + i / 2 % 2 * 8, column = lane % 4 * 2 + i % 2;
    double sum = i;
    for (int k = 0; k < depth; ++k) sum += rows[row][k] * rows[16 + column][k];
    expected.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(sum)));
  }
  EXPECT_TRUE(test::same(test::run_ptx(form.code(), in, inputs, 4), expected)) << form.code();
}

TEST_F(narrow_matrices, products_of_each_pair_of_types) {
  int turn = 0;
  for (const char* a : {"e4m3", "e5m2", "e3m2", "e2m3", "e2m1"}) {
    for (const char* b : {"e4m3", "e5m2", "e3m2", "e2m3", "e2m1"}) {
      expect_product({"f8f6f4", a, b});
      ++turn;
      expect_product(
          {"mxf8f6f4", a, b, "ue8m0", 1, {turn % 4, turn / 4 % 2}, {turn / 4 % 4, turn % 4}, turn % 2 == 0});
    }
  }
}

TEST_F(narrow_matrices, products_of_packed_fp4_with_each_selector) {
  for (int i = 0; i < 8; ++i) {
    const std::array<int, 2> for_a{i % 2 * 2, i / 2 % 2}, for_b{i / 4 * 2, i % 4};
    expect_product({"mxf4", "e2m1", "e2m1", "ue8m0", 2, for_a, for_b, i % 2 == 0});
    expect_product({"mxf4nvf4", "e2m1", "e2m1", "ue8m0", 2, for_a, for_b});
    expect_product({"mxf4nvf4", "e2m1", "e2m1", i < 4 ? "ue4m3" : "ue8m0", 4, {0, for_a[1]}, {0, for_b[1]}});
  }
}

TEST_F(narrow_matrices, sums_in_f16) {
  // Each of 32 terms is 1.5 times -2, and the sums start at 1.
  const test::words sums = test::run_ptx(R"(mov.b32 i1, 0x0c0c0c0c; mov.b32 i2, 0x30303030;
      mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f16.e2m3.e2m1.f16 {o0, o1}, {i1, i1, i1, i1}, {i2, i2}, {i0, i0};)",
                                         test::words(32, 0x3c003c00), 1, 2);
  EXPECT_TRUE(test::same(sums, test::words(64, __half_raw(__float2half_rn(-95)).x * 0x10001U)));
}

/// Each lane owns a line of 16 bytes. They lie in reverse, so that an instruction must use each lane's address.
constexpr const char* own_line = R"(.shared .align 16 .b8 tile[512]; .reg .b32 line;
    mov.u32 line, tile; add.u32 line, line, 496; mad.lo.s32 line, lane, -16, line;
    st.shared.v4.b32 [line], {i0, i1, i2, i3}; bar.warp.sync -1;
    )";

std::string registers_named(char prefix, int first, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) list += (i == 0 ? "{" : ", ") + (prefix + std::to_string(first + i));
  return list + "}";
}

test::words random_words(std::size_t count) {
  test::words all(count);
  std::ranges::generate(all, std::mt19937(count));
  return all;
}

/// Of the four words from `line`.
std::uint32_t element_in(const std::uint32_t* line, int index, int bits) {
  std::uint32_t value = 0;
  for (int i = 0; i < bits; ++i) value |= (line[(index * bits + i) / 32] >> (index * bits + i) % 32 & 1) << i;
  return value;
}

void expect_load(bool is_transposed, int count, int bits) {
  const int outputs = is_transposed ? 2 * count : count;
  const test::words in = random_words(128);
  test::words expected(32 * outputs);
  for (int i = 0; i < 128 * outputs; ++i) {
    const int lane = i / 4 / outputs, word = i / 4 % outputs, along = lane % 4 * 4 + i % 4;
    const int line = is_transposed ? word / 2 * 16 + along : word * 8 + lane / 4;
    expected[i / 4] |= element_in(&in[4 * line], is_transposed ? lane / 4 + word % 2 * 8 : along, bits)
                       << i % 4 * 8;
  }
  const std::string code = std::string("ldmatrix.sync.aligned.") + (is_transposed ? "m16n16.x" : "m8n16.x") +
                           std::to_string(count) + (is_transposed ? ".trans" : "") + ".shared." +
                           (bits == 8   ? "b8 "
                            : bits == 6 ? "b8x16.b6x16_p32 "
                                        : "b8x16.b4x16_p64 ") +
                           registers_named('o', 0, outputs) + ", [line];";
  EXPECT_TRUE(test::same(test::run_ptx(own_line + code, in, 4, outputs), expected)) << code;
}

TEST_F(narrow_matrices, loads_of_bytes_and_of_padded_lines) {
  for (const int bits : {4, 6, 8}) {
    for (const int count : {1, 2, 4}) {
      if (count < 4) expect_load(true, count, bits);
      if (bits < 8) expect_load(false, count, bits);
    }
  }
}

constexpr const char* read_own_line = " bar.warp.sync -1; ld.shared.v4.b32 {o0, o1, o2, o3}, [line];";

TEST_F(narrow_matrices, stores_of_bytes) {
  const test::words in = random_words(256);
  for (const int count : {1, 2, 4}) {
    test::words expected(128);
    for (int i = 0; i < 512; ++i) {
      const int line = i / 16, place = i % 16, lane = place % 8 * 4 + line % 8 / 2;
      const std::uint32_t byte = line < 8 * count
                                     ? element_in(&in[8 * lane + 4 + line / 8], place / 8 * 2 + line % 2, 8)
                                     : element_in(&in[8 * line], place, 8);
      expected[i / 4] |= byte << i % 4 * 8;
    }
    const std::string code = "stmatrix.sync.aligned.m16n8.x" + std::to_string(count) +
                             ".trans.shared.b8 [line], " + registers_named('i', 4, count) + ";";
    EXPECT_TRUE(test::same(test::run_ptx(own_line + code + read_own_line, in, 8, 4), expected)) << code;
  }
}

TEST_F(narrow_matrices, a_bulk_store_clears_only_its_bytes) {
  const test::words in = random_words(128);
  test::words expected = in;
  for (int i = 0; i < 128; ++i) expected[i] *= i % 4 < 2 ? 1 : 0;
  const std::string code = "st.bulk.weak.shared::cta [line+8], 8, 0;";
  EXPECT_TRUE(test::same(test::run_ptx(own_line + code + read_own_line, in, 4, 4), expected));
}

}  // namespace
