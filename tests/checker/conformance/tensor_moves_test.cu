// The loads, stores, copies and shifts of tcgen05. What these tests expect comes from the PTX manual and CUTLASS; no GPU has run them.
#include "tensor_memory.cuh"

namespace {

using namespace tensor_test;
class tensor_moves : public needs_tensor_memory {};

/// Each word says where it is, and each byte of shared memory differs from its neighbours.
std::vector<image> numbered() {
  std::vector<image> images(1);
  const test::bytes noise = test::random_bytes(shared_bytes, 1);
  std::copy(noise.begin(), noise.end(), images[0].shared);
  for (int lane = 0; lane < lanes; ++lane) {
    for (int column = 0; column < columns; ++column) images[0].words[lane][column] = lane << 8 | column;
  }
  return images;
}

enum shapes { two_words, four_words, eight_words, two_halves, packed, greatest, least_magnitude };

#define LOAD(form, more)                                                              \
  asm volatile("tcgen05.ld.sync.aligned." form ".b32 {%0, %1, %2, %3}, [%4]" more ";" \
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                       \
               : "r"(from)                                                            \
               : "memory")
#define STORE(form, more)                                                                          \
  asm volatile("tcgen05.st.sync.aligned." form ".b32 [%4]" more ", {%0, %1, %2, %3};" ::"r"(r[0]), \
               "r"(r[1]), "r"(r[2]), "r"(r[3]), "r"(to)                                            \
               : "memory")
#define REDUCE(form)                                                                \
  asm volatile("tcgen05.ld.red.sync.aligned.32x32b.x2." form " {%0, %1}, %2, [%3];" \
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2])                                 \
               : "r"(from)                                                          \
               : "memory")

/// Loads four registers in some shape, and stores each thread's to its own lane at `d`. It also stores them in that shape at `a_scales`.
struct load_and_store {
  [[maybe_unused]] static constexpr bool is_by_warps = true;

  static __device__ void run([[maybe_unused]] int shape, [[maybe_unused]] const operands& given) {
#if __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200
    unsigned r[4] = {};
    const unsigned from = given.a_column;
    if (shape == two_words) LOAD("16x64b.x4", "");
    if (shape == four_words) LOAD("16x128b.x2", "");
    if (shape == eight_words) LOAD("16x256b.x1", "");
    if (shape == two_halves) LOAD("16x32bx2.x4", ", 10");
    if (shape == packed) LOAD("32x32b.x4.pack::16b", "");
#if __CUDA_ARCH__ == 1030
    if (shape == greatest) REDUCE("max.s32");
    if (shape == least_magnitude) REDUCE("min.abs.f32");
#endif
    unsigned to = given.d;
    STORE("32x32b.x4", "");
    to = given.a_scales;
    if (shape == two_words) STORE("16x64b.x4", "");
    if (shape == four_words) STORE("16x128b.x2", "");
    if (shape == eight_words) STORE("16x256b.x1", "");
    if (shape == two_halves) STORE("16x32bx2.x4", ", 10");
    if (shape == packed) STORE("32x32b.x4.unpack::16b", "");
#endif
  }
};

#undef LOAD
#undef STORE
#undef REDUCE

constexpr int registers_column = 32, copy_column = 64;

image after_load(const std::vector<image>& images, shapes shape, unsigned first_lane = 0) {
  return after<1, load_and_store>(images, shape,
                                  {registers_column, first_lane << 16, first_lane << 16 | copy_column})[0];
}

std::vector<std::uint32_t> registers_of(const image& got, int thread) {
  return {&got.words[thread][registers_column], &got.words[thread][registers_column + 4]};
}

TEST_F(tensor_moves, each_shape_gives_a_thread_its_words_and_stores_them_back) {
  using four = std::vector<std::uint32_t>;
  struct shape_case {
    shapes shape;
    /// Of threads 1, 6 and 31.
    four first, middle, last;
  };
  const shape_case cases[] = {
      {two_words, {0x800, 0x802, 0x804, 0x806}, {0x101, 0x103, 0x105, 0x107}, {0xf01, 0xf03, 0xf05, 0xf07}},
      {four_words, {0x001, 0x801, 0x005, 0x805}, {0x102, 0x902, 0x106, 0x906}, {0x703, 0xf03, 0x707, 0xf07}},
      {eight_words, {0x002, 0x003, 0x802, 0x803}, {0x104, 0x105, 0x904, 0x905}, {0x706, 0x707, 0xf06, 0xf07}},
      {two_halves, {0x100, 0x101, 0x102, 0x103}, {0x600, 0x601, 0x602, 0x603}, {0xf0a, 0xf0b, 0xf0c, 0xf0d}}};
  for (const shape_case& each : cases) {
    SCOPED_TRACE(each.shape);
    const image got = after_load(numbered(), each.shape);
    EXPECT_EQ(registers_of(got, 1), each.first);
    EXPECT_EQ(registers_of(got, 6), each.middle);
    EXPECT_EQ(registers_of(got, 31), each.last);
    for (int lane = 0; lane < lanes; ++lane) {
      for (int column = 0; column < 16; ++column) {
        const bool is_moved = lane % 32 < 16 && (each.shape == two_halves ? column % 10 < 4 : column < 8);
        ASSERT_EQ(got.words[lane][copy_column + column],
                  lane << 8 | (is_moved ? column : copy_column + column));
      }
    }
  }
  EXPECT_EQ(registers_of(after_load(numbered(), eight_words, 16), 33),
            (four{0x3002, 0x3003, 0x3802, 0x3803}));
}

TEST_F(tensor_moves, packing_joins_the_low_halves_of_two_columns) {
  const image got = after_load(numbered(), packed);
  EXPECT_EQ(registers_of(got, 40),
            (std::vector<std::uint32_t>{0x28012800, 0x28032802, 0x28052804, 0x28072806}));
  EXPECT_EQ(got.words[40][copy_column + 7] & 0xffff, 0x2807);
}

TEST_F(tensor_moves, a_load_can_reduce) {
  if (test::target_of(run_on_images<1, load_and_store>) != 103) GTEST_SKIP() << "it needs sm_103";
  std::vector<image> images = numbered();
  constexpr std::uint32_t minus_one = 0xbf800000, one = 0x3f800000, two = 0x40000000;
  images[0].words[5][0] = minus_one;
  images[0].words[5][1] = two;
  EXPECT_EQ(registers_of(after_load(images, greatest), 5),
            (std::vector<std::uint32_t>{minus_one, two, two, 0}));
  EXPECT_EQ(registers_of(after_load(images, least_magnitude), 5)[2], one);
}

enum copies { wide, four_rows, narrow, far_pairs, near_pairs, to_all, of_fp4, of_fp6, shift };

struct copy_or_shift {
  [[maybe_unused]] static constexpr bool is_by_warps = false;

  static __device__ void run([[maybe_unused]] int which, [[maybe_unused]] const operands& given) {
#if __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200
#define COPY(form) \
  asm volatile("tcgen05.cp.cta_group::1." form " [%0], %1;" ::"r"(given.d), "l"(given.a) : "memory")
    if (which == wide) COPY("128x256b");
    if (which == four_rows) COPY("4x256b");
    if (which == narrow) COPY("128x128b");
    if (which == far_pairs) COPY("64x128b.warpx2::02_13");
    if (which == near_pairs) COPY("64x128b.warpx2::01_23");
    if (which == to_all) COPY("32x128b.warpx4");
    if (which == of_fp4) COPY("128x128b.b8x16.b4x16_p64");
    if (which == of_fp6) COPY("128x128b.b8x16.b6x16_p32");
    if (which == shift) asm volatile("tcgen05.shift.cta_group::1.down [%0];" ::"r"(given.d) : "memory");
#undef COPY
#endif
  }
};

TEST_F(tensor_moves, each_copy_puts_a_row_in_its_lanes) {
  struct copy_case {
    copies which;
    int bytes;
    int bits;
    /// The first row in each quarter of the lanes.
    std::array<int, 4> rows;
  };
  const copy_case cases[] = {{wide, 32, 8, {0, 32, 64, 96}},      {four_rows, 32, 8, {0, 1, 2, 3}},
                             {narrow, 16, 8, {0, 32, 64, 96}},    {far_pairs, 16, 8, {0, 32, 0, 32}},
                             {near_pairs, 16, 8, {0, 0, 32, 32}}, {to_all, 16, 8, {0, 0, 0, 0}},
                             {of_fp4, 16, 4, {0, 32, 64, 96}},    {of_fp6, 16, 6, {0, 32, 64, 96}}};
  constexpr int leading = 4096, stride = 128, column = 8;
  for (const copy_case& each : cases) {
    std::vector<image> expected = numbered();
    for (int lane = 0; lane < lanes; lane += each.which == four_rows ? 32 : 1) {
      const int row = each.rows[lane / 32] + lane % 32;
      for (int i = 0; i < each.bytes; ++i) {
        const std::uint8_t* chunk = &expected[0].shared[row / 8 * stride + row % 8 * 16 + i / 16 * leading];
        unsigned value = 0;
        for (int j = 0, bit = i % 16 * each.bits; j < each.bits; ++j, ++bit)
          value |= (chunk[bit / 8] >> bit % 8 & 1) << j;
        reinterpret_cast<std::uint8_t*>(&expected[0].words[lane][column])[i] =
            each.bits == 4 ? value << 2 : value;
      }
    }
    operands given{column};
    given.a = descriptor_of(0, leading, stride, 0);
    EXPECT_TRUE(test::same(words_of(after<1, copy_or_shift>(numbered(), each.which, given)[0]),
                           words_of(expected[0])))
        << each.which;
  }
}

TEST_F(tensor_moves, a_shift_moves_eight_columns_by_a_lane) {
  const image got = after<1, copy_or_shift>(numbered(), shift, {8})[0];
  EXPECT_EQ(got.words[0][8], 0x108);
  EXPECT_EQ(got.words[62][15], 0x3f0f);
  EXPECT_EQ(got.words[63][15], 0x3f0f);
  EXPECT_EQ(got.words[0][16], 0x010);
}

}  // namespace
