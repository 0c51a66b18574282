// tcgen05.mma of every kind and layout, beside products on the host. The layouts come from the PTX manual and CUTLASS; no GPU has run these tests.
#include <cmath>

#include "tensor_memory.cuh"

namespace {

using namespace tensor_test;
class tensor_products : public needs_tensor_memory {};

enum kinds {
  halves,
  words,
  narrow_floats,
  integers,
  scaled_bytes,
  scaled_by_32,
  scaled_by_16,
  halved,
  stationary
};
constexpr int a_in_tensor_memory = 16;

template <int Blocks>
struct multiply {
  static constexpr bool is_by_warps = false;

  static __device__ void run([[maybe_unused]] int which, [[maybe_unused]] const operands& given) {
#if __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200
#define MMA_WITH(form, factor, rest)                                                                       \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %7, 0; tcgen05.mma" form " [%0], " factor ", %5, %6, " rest \
               "; }" ::"r"(given.d),                                                                       \
               "r"(given.a_column), "r"(given.a_scales), "r"(given.b_scales), "l"(given.a), "l"(given.b),  \
               "r"(given.descriptor), "r"(given.adds), "r"(given.disabled), "l"(given.zero_columns),       \
               "n"(Blocks), "r"(0)                                                                         \
               : "memory")
#define MMA(kind, form, rest)                      \
  if (which == (kind)) MMA_WITH(form, "%4", rest); \
  if (which == (kind) + a_in_tensor_memory) MMA_WITH(form, "[%1]", rest)
    if constexpr (Blocks == 1) {
      MMA(halves, ".cta_group::1.kind::f16", "{%11, %8, %11, %11}, p");
      MMA(stationary, ".ws.cta_group::1.kind::f16", "p, %9");
    } else {
      MMA(halves, ".cta_group::2.kind::f16", "{%11, %11, %11, %11, %11, %8, %11, %11}, p");
    }
    MMA(halved, ".cta_group::%10.kind::f16", "p, 1");
    MMA(words, ".cta_group::%10.kind::tf32", "p");
    MMA(narrow_floats, ".cta_group::%10.kind::f8f6f4", "p");
#if __CUDA_ARCH__ == 1000
    MMA(integers, ".cta_group::%10.kind::i8", "p");
#endif
    MMA(scaled_bytes, ".cta_group::%10.kind::mxf8f6f4.block_scale", "[%2], [%3], p");
    MMA(scaled_by_32, ".cta_group::%10.kind::mxf4.block_scale.block32", "[%2], [%3], p");
    MMA(scaled_by_16, ".cta_group::%10.kind::mxf4nvf4.block_scale.block16", "[%2], [%3], p");
#undef MMA
#undef MMA_WITH
#endif
  }
};

struct format {
  /// In an instruction descriptor.
  unsigned code;
  int bits;
  /// 0 for an integer.
  int exponent_bits;

  /// The value must be one that it has, and no subnormal.
  std::uint32_t encode(double value) const {
    if (exponent_bits == 0) return static_cast<std::uint32_t>(static_cast<int>(value)) & ~0U >> (32 - bits);
    if (value == 0) return 0;
    const int exponent = std::ilogb(value), fraction_bits = bits - 1 - exponent_bits;
    return (value < 0 ? 1U << (bits - 1) : 0) | (exponent + (1 << (exponent_bits - 1)) - 1) << fraction_bits |
           static_cast<unsigned>(std::ldexp(std::ldexp(std::abs(value), -exponent) - 1, fraction_bits));
  }
};

constexpr format half{0, 16, 5}, brain{1, 16, 8}, tf32{2, 32, 8}, single{1, 32, 8}, s8{1, 8, 0},
    s32{2, 32, 0};
constexpr format e4m3{0, 8, 4}, e5m2{1, 8, 5}, e2m3{3, 6, 2}, e3m2{4, 6, 3}, e2m1{5, 4, 2},
    packed_e2m1{1, 4, 2};

/// The manual's numbers.
enum swizzles { plain = 0, wide_atoms = 1, of_128 = 2, of_64 = 4, of_32 = 6 };

struct product_case {
  kinds kind;
  format a, b;
  int blocks = 1;
  int m = 128;
  int n = 64;
  swizzles swizzle = plain;
  bool transposes = false;
  bool a_is_in_tensor_memory = false;
  format d = single;
  int first_lane = 0;
  bool adds = true;
  bool negates = false;
  /// For the second quarter of the last block's lanes.
  unsigned disabled = 0;
  /// Of the four rows of B after each four, and by how many rows B is shifted.
  bool zeroes = false;
  int shift = 0;

  int rows() const { return m / blocks; }
  int scales() const {
    return kind == scaled_bytes ? 1 : kind == scaled_by_32 ? 2 : kind == scaled_by_16 ? 4 : 0;
  }
  int in_chunk() const { return scales() >= 2 ? 32 : 128 / std::max(a.bits, 8); }
};

/// A factor's rows, which have values that every format holds exactly.
using matrix = std::vector<std::vector<double>>;

matrix random_matrix(int rows, int columns, const std::vector<double>& choices, std::mt19937& random) {
  matrix all(rows, std::vector<double>(columns));
  for (auto& row : all)
    std::generate(row.begin(), row.end(), [&] { return choices[random() % choices.size()]; });
  return all;
}

void put_bits(void* memory, int first_bit, int bits, std::uint32_t value) {
  for (int i = 0, at = first_bit; i < bits; ++i, ++at)
    static_cast<std::uint8_t*>(memory)[at / 8] |= (value >> i & 1) << at % 8;
}

/// Lays some rows out as the manual's "Canonical Layouts" do, and returns their descriptor.
std::uint64_t put_in_shared(image& to, int start, const product_case& form, const format& type,
                            const matrix& all, int first_row, int rows) {
  const int span = form.swizzle == plain ? 16 : form.swizzle == of_32 ? 32 : form.swizzle == of_64 ? 64 : 128;
  const int lines = form.swizzle == wide_atoms ? 4 : 8, tile = lines * span, depth = 2 * form.in_chunk();
  // The tiles first follow each other along K.
  const int along_rows = form.transposes ? depth * span : std::max(tile, 256);
  const auto [leading, stride] =
      form.transposes && span != 16 ? std::pair(along_rows, tile) : std::pair(tile, along_rows);
  for (int row = 0; row < rows; ++row) {
    for (int k = 0; k < depth; ++k) {
      const int inner = form.transposes ? row : k, byte = inner / form.in_chunk() * 16;
      int offset = form.transposes ? k * span + byte / span * along_rows + byte % span
                                   : row / 8 * along_rows + row % 8 * span + byte / span * tile + byte % span;
      offset ^= form.swizzle == wide_atoms ? (offset >> 7 & 3) << 5 : (offset >> 7 & (span / 16 - 1)) << 4;
      put_bits(&to.shared[start + offset], inner % form.in_chunk() * type.bits, type.bits,
               type.encode(all[first_row + row][k]));
    }
  }
  return descriptor_of(start, leading, stride, form.swizzle);
}

constexpr int a_column = 96, a_scale_column = 104, b_scale_column = 112, b_start = 8192;

struct problem {
  product_case form;
  matrix a, b, a_scales, b_scales, added;

  explicit problem(const product_case& given) : form(given) {
    std::mt19937 random(given.kind + given.m);
    const std::vector<double> values{0, 1, -1, 2, -2, 3, -3}, powers{0.5, 1, 2, 4};
    a = random_matrix(form.m, 2 * form.in_chunk(), values, random);
    b = random_matrix(form.n + form.shift, 2 * form.in_chunk(), values, random);
    a_scales = random_matrix(form.m, form.scales(), powers, random);
    b_scales = random_matrix(form.n, form.scales(), powers, random);
    added = random_matrix(form.m, form.n, {2, -4, 6}, random);
  }

  /// The last bytes of a word, so that the descriptor must say where they start.
  int first_scale_byte() const { return 4 - form.scales(); }

  std::uint32_t scale_word(const std::vector<double>& scales) const {
    std::uint32_t word = 0;
    for (int i = 0; i < form.scales(); ++i)
      word |= (form.scales() == 4 ? e4m3.encode(scales[i]) : 127 + std::ilogb(scales[i]))
              << 8 * (first_scale_byte() + i);
    return word;
  }

  unsigned descriptor() const {
    const unsigned common = form.a.code << 7 | form.b.code << 10 | (form.negates ? 1 << 14 : 0) |
                            (form.transposes ? (form.a_is_in_tensor_memory ? 2 : 3) << 15 : 0) |
                            form.n / 8 << 17 | form.m / 16 << 24 | (form.shift != 0 ? 1U << 30 : 0);
    if (form.scales() == 0) return common | form.d.code << 4;
    return common | first_scale_byte() << 4 | first_scale_byte() << 29 | (form.scales() == 4 ? 0 : 1 << 23);
  }

  double result(int row, int column) const {
    double sum = 0;
    for (int k = 0; k < 2 * form.in_chunk() && (!form.zeroes || column % 8 < 4); ++k) {
      const int block = k * form.scales() / (2 * form.in_chunk());
      sum += a[row][k] * b[column + form.shift][k] *
             (form.scales() != 0 ? a_scales[row][block] * b_scales[column][block] : 1);
    }
    return (form.negates ? -sum : sum) + (form.adds ? added[row][column] / (form.kind == halved ? 2 : 1) : 0);
  }

  /// Fills one lane of both images.
  void put_lane(image& before, image& expected, int block, int lane) const {
    const bool is_half_used = form.m == 64 && form.kind != stationary;
    if (is_half_used && lane % 32 / 16 * 16 != form.first_lane) return;
    const int own_row = is_half_used ? lane / 32 * 16 + lane % 16 : lane % form.rows(),
              row = block * form.rows() + own_row;
    const int count = is_half_used ? form.n : form.n * form.rows() / lanes,
              first = is_half_used ? 0 : lane / form.rows() * count;
    std::uint32_t* const words = before.words[lane];
    const int step = 128 / form.in_chunk(), shift = step == 8 && form.a.bits == 4 ? 2 : 0;
    for (int k = 0; k < 2 * form.in_chunk(); ++k)
      put_bits(words + a_column, k * step + shift, form.a.bits, form.a.encode(a[row][k]));
    words[a_scale_column + own_row / 32] = scale_word(a_scales[row]);
    for (int i = lane % 32; i < count; i += 32)
      words[b_scale_column + i / 32] = scale_word(b_scales[first + i]);
    for (int i = 0; i < count; ++i) words[i] = form.d.encode(added[row][first + i]);
    std::copy_n(words, columns, expected.words[lane]);
    if (block == form.blocks - 1 && lane / 32 == 1 && (form.disabled >> lane % 32 & 1) != 0) return;
    for (int i = 0; i < count; ++i) expected.words[lane][i] = form.d.encode(result(row, first + i));
  }
};

void expect_product(const product_case& form) {
  SCOPED_TRACE(testing::Message() << "kind " << form.kind << ", types " << form.a.code << " and "
                                  << form.b.code << ", " << form.blocks << " blocks, M = " << form.m
                                  << ", swizzle " << form.swizzle);
  const problem all(form);
  std::vector<image> before(form.blocks), expected(form.blocks);
  const unsigned first_lane = form.first_lane << 16;
  operands given{first_lane, first_lane | a_column, a_scale_column, b_scale_column};
  for (int block = 0; block < form.blocks; ++block) {
    if (!form.a_is_in_tensor_memory)
      given.a = put_in_shared(before[block], 0, form, form.a, all.a, block * form.rows(), form.rows());
    given.b = put_in_shared(before[block], b_start, form, form.b, all.b, block * form.n / 2,
                            form.n / form.blocks + form.shift);
    for (int lane = 0; lane < lanes; ++lane) all.put_lane(before[block], expected[block], block, lane);
  }
  given.descriptor = all.descriptor();
  given.adds = form.adds ? 1 : 0;
  given.disabled = form.disabled;
  given.zero_columns = (form.zeroes ? 0x0003'0380'0000'0000 : 0) | static_cast<std::uint64_t>(form.shift)
                                                                       << 56;
  const int which = form.kind + (form.a_is_in_tensor_memory ? a_in_tensor_memory : 0);
  std::vector<image> got = form.blocks == 1 ? after<1, multiply<1>>(before, which, given)
                                            : after<2, multiply<2>>(before, which, given);
  for (int block = 0; block < form.blocks; ++block) {
    // Which zero a sum has depends on the order of its terms.
    for (auto& lane : got[block].words) {
      if (form.d.exponent_bits != 0) std::replace(lane, lane + a_column, 1U << (form.d.bits - 1), 0U);
    }
    EXPECT_TRUE(test::same(words_of(got[block]), words_of(expected[block]))) << "in block " << block;
  }
}

TEST_F(tensor_products, every_kind_in_one_block_and_in_a_pair) {
  std::vector<product_case> cases{{halves, half, half},
                                  {halves, brain, brain},
                                  {halved, half, half},
                                  {words, tf32, tf32},
                                  {narrow_floats, e4m3, e5m2},
                                  {narrow_floats, e2m3, e2m1},
                                  {narrow_floats, e2m1, e3m2},
                                  {scaled_bytes, e4m3, e2m1},
                                  {scaled_by_32, packed_e2m1, packed_e2m1},
                                  {scaled_by_16, packed_e2m1, packed_e2m1}};
  if (test::target_of(run_on_images<1, multiply<1>>) == 100)
    cases.emplace_back(product_case{integers, s8, s8}).d = s32;
  for (product_case each : cases) {
    expect_product(each);
    each.a_is_in_tensor_memory = true;
    each.blocks = 2;
    each.m = 256;
    expect_product(each);
  }
}

TEST_F(tensor_products, every_swizzle_along_and_across) {
  for (const swizzles swizzle : {plain, of_32, of_64, of_128}) {
    expect_product({halves, half, half, 1, 64, 64, swizzle});
    expect_product({halves, half, half, 1, 128, 64, swizzle, true});
  }
  expect_product({narrow_floats, e4m3, e4m3, 1, 128, 64, of_64, true});
  expect_product({words, tf32, tf32, 1, 128, 64, wide_atoms, true});
}

TEST_F(tensor_products, fewer_rows_than_lanes) {
  expect_product({halves, half, half, 1, 64, 24, plain, false, true, single, 16});
  expect_product({halves, half, half, 2, 128, 96});
  expect_product({scaled_by_16, packed_e2m1, packed_e2m1, 2, 128, 128});
  expect_product({stationary, half, half, 1, 64, 128});
  expect_product({stationary, half, half, 1, 32, 64, plain, false, true});
}

TEST_F(tensor_products, options) {
  const auto expect_with = [](product_case form, auto change) {
    change(form);
    expect_product(form);
  };
  const product_case usual{halves, half, half}, weights{stationary, half, half};
  expect_with(usual, [](product_case& form) { form.d = half; });
  expect_with(usual, [](product_case& form) { form.adds = false; });
  expect_with(usual, [](product_case& form) { form.negates = true; });
  expect_with(usual, [](product_case& form) { form.disabled = 0x80000012; });
  expect_with({halves, half, half, 2, 256}, [](product_case& form) { form.disabled = 0x80000012; });
  expect_with(weights, [](product_case& form) { form.zeroes = true; });
  expect_with(weights, [](product_case& form) { form.shift = 3; });
  expect_with(weights,
              [](product_case& form) { std::tie(form.shift, form.transposes) = std::pair(3, true); });
}

}  // namespace
