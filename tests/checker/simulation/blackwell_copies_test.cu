// Blackwell's tensor copies and im2col, against references on the host that follow the PTX manual.
#include <numeric>

#include "checker/findings/blackwell/copies.cuh"
#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

using raw::copy_form;
using raw::map_shape;
using test::bytes;

constexpr int tile_size = 2048;

/// The tile holds `untouched` at first. `counted` is what the barrier expects.
__global__ void load_and_show(const __grid_constant__ CUtensorMap map, raw::copy_place place, int counted,
                              int offset, std::uint8_t* out) {
  __shared__ alignas(1024) std::uint8_t tile[tile_size];
  __shared__ raw::barrier bar;
  for (unsigned i = threadIdx.x; i < tile_size; i += blockDim.x) tile[i] = test::untouched;
  raw::fence_shared_proxy();
  raw::init_for_block(&bar, 1);
  if (threadIdx.x == 0) {
    raw::arrive_with_bytes(&bar, counted);
    raw::load_box(tile + offset, &map, place, &bar);
  }
  raw::wait(&bar, 0);
  for (unsigned i = threadIdx.x; i < tile_size; i += blockDim.x) out[i] = tile[i];
}

__global__ void fill_and_store(const __grid_constant__ CUtensorMap map, raw::copy_place place,
                               const std::uint8_t* in) {
  __shared__ alignas(1024) std::uint8_t tile[tile_size];
  for (unsigned i = threadIdx.x; i < tile_size; i += blockDim.x) tile[i] = in[i];
  raw::fence_shared_proxy();
  __syncthreads();
  if (threadIdx.x == 0) raw::store_box(&map, place, tile);
}

/// Returns all of shared memory.
bytes loaded(const bytes& tensor, const map_shape& shape, const raw::copy_place& place, int counted,
             int offset = 0) {
  const test::device_buffer<std::uint8_t> in(tensor), out(tile_size);
  load_and_show<<<1, 32>>>(raw::encoded(in.data(), shape), place, counted, offset, out.data());
  return out.read();
}

/// Returns the tensor.
bytes stored(const bytes& tensor, const map_shape& shape, const raw::copy_place& place, const bytes& tile) {
  const test::device_buffer<std::uint8_t> out(tensor), in(tile);
  fill_and_store<<<1, 32>>>(raw::encoded(out.data(), shape), place, in.data());
  return out.read();
}

bytes untouched_tile() {
  // NOLINTNEXTLINE(modernize-return-braced-init-list): braces would make a list of two.
  return bytes(tile_size, test::untouched);
}

/// The manual's table of a swizzle: for each line, which 16 bytes of the row stand at each place.
struct swizzle_table {
  CUtensorMapSwizzle swizzle;
  std::vector<std::string> lines;
  bool flips = false;

  /// Which byte of its row stands at that offset of shared memory.
  int column_at(int offset) const {
    const int line = offset / 128;
    return (lines[line % lines.size()][offset % 128 / 16] - '0') * 16 +
           (offset + (flips ? line * 8 : 0)) % 16;
  }
};

std::vector<swizzle_table> wide_atom_tables() {
  const std::vector<std::string> atoms_of_32{"01234567", "23016745", "45670123", "67452301"};
  return {{CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B, atoms_of_32},
          {CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B_FLIP_8B, atoms_of_32, true},
          {CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B, {"01234567", "45670123"}}};
}

swizzle_table table_of_128_bytes() {
  return {CU_TENSOR_MAP_SWIZZLE_128B,
          {"01234567", "10325476", "23016745", "32107654", "45670123", "54761032", "67452301", "76543210"}};
}

swizzle_table table_of_no_swizzle() { return {CU_TENSOR_MAP_SWIZZLE_NONE, {"01234567"}}; }

TEST(tensor_copies, swizzle_in_atoms_of_32_and_64_bytes) {
  const bytes tensor = test::random_bytes(std::size_t{256} * 12, 1), tile = test::random_bytes(tile_size, 2);
  for (const swizzle_table& table : wide_atom_tables()) {
    SCOPED_TRACE(table.swizzle);
    const map_shape shape{CU_TENSOR_MAP_DATA_TYPE_UINT32, {64, 12}, {256}, {32, 9}, table.swizzle};
    const raw::copy_place place{copy_form::tile, {4, 2}};
    // The pattern follows the address, and not the start of the tile.
    for (const int offset : {0, 384}) {
      bytes expected = untouched_tile();
      for (int i = 0; i < 9 * 128; ++i)
        expected[offset + i] = tensor[(2 + i / 128) * 256 + 16 + table.column_at(offset + i)];
      EXPECT_TRUE(test::same(loaded(tensor, shape, place, 9 * 128, offset), expected));
    }
    bytes expected = tensor;
    for (int i = 0; i < 9 * 128; ++i) expected[(2 + i / 128) * 256 + 16 + table.column_at(i)] = tile[i];
    EXPECT_TRUE(test::same(stored(tensor, shape, place, tile), expected));
  }
}

TEST(tensor_copies, move_packed_4_bit_elements_as_they_are) {
  const bytes tensor = test::random_bytes(std::size_t{64} * 4, 3), tile = test::random_bytes(tile_size, 4);
  // The box reaches past the rows' 90 elements, and past the last row.
  map_shape shape{CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, {90, 4}, {64}, {64, 3}};
  bytes expected = untouched_tile();
  for (int i = 0; i < 3 * 32; ++i)
    expected[i] = i / 32 < 2 && 16 + i % 32 < 45 ? tensor[(2 + i / 32) * 64 + 16 + i % 32] : 0;
  EXPECT_TRUE(test::same(loaded(tensor, shape, {copy_form::tile, {32, 2}}, 3 * 32), expected));

  shape.sizes[0] = 96;
  expected = tensor;
  for (int i = 0; i < 3 * 32; ++i) {
    if (i % 32 < 16) expected[i / 32 * 64 + 32 + i % 32] = tile[i];
  }
  EXPECT_TRUE(test::same(stored(tensor, shape, {copy_form::tile, {64, 0}}, tile), expected));
}

TEST(tensor_copies, pad_each_16_elements_of_4_or_6_bits_to_16_bytes) {
  const bytes tensor = test::random_bytes(std::size_t{224} * 10, 5);
  for (const auto& [type, payload] : {std::pair(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B, 8),
                                      std::pair(CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, 12)}) {
    for (const swizzle_table& table : {table_of_no_swizzle(), table_of_128_bytes(), wide_atom_tables()[0]}) {
      const bytes got = loaded(tensor, {type, {256, 10}, {224}, {128, 10}, table.swizzle},
                               {copy_form::tile, {128, 1}}, 10 * 8 * payload);
      bytes expected = untouched_tile();
      for (int i = 0; i < 10 * 128; ++i) {
        const int row = 1 + i / 128, column = table.column_at(i);
        // The padding has no defined value.
        expected[i] = column % 16 >= payload ? got[i]
                      : row == 10            ? 0
                                             : tensor[row * 224 + (8 + column / 16) * payload + column % 16];
      }
      EXPECT_TRUE(test::same(got, expected)) << "type " << type << ", swizzle " << table.swizzle;
    }
  }
}

TEST(tensor_copies, store_6_bits_of_each_byte) {
  const bytes tensor = test::random_bytes(std::size_t{192} * 4, 6), tile = test::random_bytes(tile_size, 7);
  for (const swizzle_table& table : {table_of_128_bytes(), wide_atom_tables()[2]}) {
    bytes expected = tensor;
    for (int i = 0; i < 3 * 128; ++i) {
      for (int bit = 0; bit < 6; ++bit) {
        const int place = (128 + table.column_at(i)) * 6 + bit;
        std::uint8_t& byte = expected[(1 + i / 128) * 192 + place / 8];
        byte = (byte & ~(1 << place % 8)) | (tile[i] >> bit & 1) << place % 8;
      }
    }
    const map_shape shape{CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, {256, 4}, {192}, {128, 3}, table.swizzle};
    EXPECT_TRUE(test::same(stored(tensor, shape, {copy_form::tile, {128, 1}}, tile), expected));
  }
}

TEST(tensor_copies, gather_and_scatter_four_rows) {
  const bytes tensor = test::random_bytes(std::size_t{160} * 10, 8), tile = test::random_bytes(tile_size, 9);
  for (const swizzle_table& table : {table_of_no_swizzle(), table_of_128_bytes()}) {
    const map_shape shape{CU_TENSOR_MAP_DATA_TYPE_FLOAT16, {80, 10}, {160}, {64, 1}, table.swizzle};
    // Each has a row outside the tensor, and columns past its end.
    const raw::copy_place from{copy_form::four_rows, {24, 7, -1, 2, 7}},
        to{copy_form::four_rows, {24, 9, 0, 10, 4}};
    bytes in_shared = untouched_tile(), in_global = tensor;
    for (int i = 0; i < 4 * 128; ++i) {
      const int row = from.at[1 + i / 128], column = 48 + table.column_at(512 + i);
      in_shared[512 + i] = row >= 0 && column < 160 ? tensor[row * 160 + column] : 0;
      if (to.at[1 + i / 128] < 10 && 48 + table.column_at(i) < 160)
        in_global[to.at[1 + i / 128] * 160 + 48 + table.column_at(i)] = tile[i];
    }
    EXPECT_TRUE(test::same(loaded(tensor, shape, from, 512, 512), in_shared));
    EXPECT_TRUE(test::same(stored(tensor, shape, to, tile), in_global));
  }
}

/// A convolution over two images with 8 channels of 4 bytes. Each list has a value for each dimension of an image.
struct convolution {
  std::vector<int> sizes, filter, padding, steps, dilation;

  int outputs_in(std::size_t i) const {
    return (sizes[i] + 2 * padding[i] - (filter[i] - 1) * dilation[i] - 1) / steps[i] + 1;
  }

  map_shape shape(cuuint32_t channels, cuuint32_t pixels) const {
    map_shape result{CU_TENSOR_MAP_DATA_TYPE_UINT32, {8}, {32}, {channels, pixels}};
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      result.sizes.push_back(sizes[i]);
      result.strides.push_back(result.strides.back() * sizes[i]);
      result.lower_corner.push_back(-padding[i]);
      result.upper_corner.push_back(padding[i] - (filter[i] - 1) * dilation[i]);
      result.steps[i + 1] = steps[i];
    }
    result.sizes.push_back(2);
    return result;
  }

  /// The operands for the outputs from that one on, and for one element of the filter.
  raw::copy_place place(int channel, int output, const std::vector<int>& element) const {
    raw::copy_place result{static_cast<copy_form>(static_cast<int>(copy_form::im2col_3d) + sizes.size() - 1),
                           {channel}};
    for (std::size_t i = 0; i < sizes.size(); output /= outputs_in(i++)) {
      result.at[1 + i] = output % outputs_in(i) * steps[i] - padding[i];
      result.offsets[i] = static_cast<unsigned short>(element[i] * dilation[i]);
    }
    result.at[1 + sizes.size()] = output;
    return result;
  }

  /// The pixel of the input that an output takes for that element, or -1 for padding.
  int input_of(int output, const std::vector<int>& element) const {
    const raw::copy_place p = place(0, output, element);
    int pixel = p.at[1 + sizes.size()];
    if (pixel >= 2) return -1;
    for (std::size_t i = sizes.size(); i-- > 0;) {
      const int coordinate = p.at[1 + i] + p.offsets[i];
      if (coordinate < 0 || coordinate >= sizes[i]) return -1;
      pixel = pixel * sizes[i] + coordinate;
    }
    return pixel;
  }
};

TEST(tensor_copies, load_the_columns_of_a_convolution) {
  constexpr int pixels = 40;
  const convolution cases[] = {{{30}, {3}, {1}, {1}, {1}},
                               {{5, 4}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
                               {{10, 9}, {3, 2}, {2, 0}, {2, 3}, {2, 1}},
                               {{4, 3, 5}, {2, 3, 2}, {0, 1, 1}, {1, 2, 2}, {1, 1, 2}}};
  for (const convolution& c : cases) {
    const map_shape shape = c.shape(4, pixels);
    const bytes tensor = test::random_bytes(2 * shape.strides.back(), 10);
    std::vector<int> last_element = c.filter;
    for (int& each : last_element) --each;
    for (const std::vector<int>& element : {std::vector(3, 0), last_element}) {
      // From the second of these, a column goes on past the last image.
      for (const int first : {0, 23}) {
        bytes expected = untouched_tile();
        for (int i = 0; i < pixels * 16; ++i) {
          const int pixel = c.input_of(first + i / 16, element);
          expected[i] = pixel < 0 ? 0 : tensor[pixel * 32 + 16 + i % 16];
        }
        EXPECT_TRUE(test::same(loaded(tensor, shape, c.place(4, first, element), pixels * 16), expected))
            << "width " << c.sizes[0] << ", from " << first << ", element " << element[0];
      }
    }
  }
}

TEST(tensor_copies, store_and_add_columns) {
  const convolution c{{7, 4}, {2, 1}, {0, 0}, {2, 1}, {1, 1}};
  const map_shape shape = c.shape(8, 20);
  bytes tensor = test::random_bytes(2 * shape.strides.back(), 11), tile = test::random_bytes(tile_size, 12);
  // No sum then carries into the next byte.
  for (bytes* all : {&tensor, &tile}) {
    for (std::uint8_t& each : *all) each /= 2;
  }
  bytes replaced = tensor, added = tensor;
  for (int i = 0; i < 20 * 32; ++i) {
    const int pixel = c.input_of(7 + i / 32, {0, 0});
    if (pixel < 0) continue;
    replaced[pixel * 32 + i % 32] = tile[i];
    added[pixel * 32 + i % 32] += tile[i];
  }
  raw::copy_place place = c.place(0, 7, {0, 0});
  EXPECT_TRUE(test::same(stored(tensor, shape, place, tile), replaced));
  place.form = copy_form::im2col_4d_sum;
  EXPECT_TRUE(test::same(stored(tensor, shape, place, tile), added));
}

TEST(tensor_maps, are_not_encoded_if_they_break_a_rule_of_packing_or_of_im2col) {
  const test::device_buffer<char> memory(64);
  constexpr CUtensorMapDataType packed = CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B,
                                four = CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B,
                                six = CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B,
                                word = CU_TENSOR_MAP_DATA_TYPE_UINT32;
  constexpr CUtensorMapSwizzle none = CU_TENSOR_MAP_SWIZZLE_NONE;
  const map_shape bad[] = {{packed, {65, 2}, {64}, {32, 1}},
                           {packed, {64, 2}, {64}, {16, 1}},
                           {packed, {64, 2}, {64}, {33, 1}},
                           {four, {192, 2}, {96}, {128, 1}},
                           {four, {256, 2}, {128}, {256, 1}},
                           {six, {128, 2}, {112}, {128, 1}},
                           {six, {128, 2}, {96}, {128, 1}, CU_TENSOR_MAP_SWIZZLE_64B},
                           {six, {128, 2}, {96}, {128, 1}, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B_FLIP_8B},
                           {four, {128, 2}, {64}, {128, 1}, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B},
                           {word, {4, 2}, {16}, {4, 8}, none, {0}, {0}},
                           {word, {4, 2, 2}, {16, 32}, {4, 1025}, none, {0}, {0}},
                           {word, {4, 2, 2}, {16, 32}, {4, 8}, none, {1}, {-1}},
                           {word, {4, 2, 2, 2}, {16, 32, 64}, {4, 8}, none, {0, -129}, {0, 0}},
                           {word, {4, 2, 2, 2, 2}, {16, 32, 64, 128}, {4, 8}, none, {0, 0, 0}, {0, 0, 16}}};
  CUtensorMap map{};
  for (const map_shape& each : bad)
    EXPECT_EQ(raw::encode(map, memory.data(), each), CUDA_ERROR_INVALID_VALUE) << &each - bad;
  const map_shape padded{six, {128, 2}, {96}, {128, 1}};
  EXPECT_EQ(raw::encode(map, memory.data(), padded), CUDA_SUCCESS);
  EXPECT_EQ(raw::encode(map, memory.data() + 16, padded), CUDA_ERROR_INVALID_VALUE);
}

__global__ void make_padded_with_wide_atoms(CUtensorMap* map) {
  asm volatile(
      "tensormap.replace.tile.elemtype.b1024.b32 [%0], 15; "
      "tensormap.replace.tile.swizzle_atomicity.b1024.b32 [%0], 1;" ::"l"(map)
      : "memory");
}

TEST(tensor_maps, get_the_drivers_fields_when_a_kernel_replaces_their_type_and_atoms) {
  const test::device_buffer<char> memory(256);
  map_shape shape{CU_TENSOR_MAP_DATA_TYPE_UINT8, {128, 2}, {128}, {128, 1}, CU_TENSOR_MAP_SWIZZLE_128B};
  const CUtensorMap before = raw::encoded(memory.data(), shape);
  const test::device_buffer<cuuint64_t> map(std::vector(std::begin(before.opaque), std::end(before.opaque)));
  make_padded_with_wide_atoms<<<1, 1>>>(reinterpret_cast<CUtensorMap*>(map.data()));
  shape.type = CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
  shape.swizzle = CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B;
  EXPECT_EQ(map.read()[1], raw::encoded(memory.data(), shape).opaque[1]);
}

/// As in CUTLASS, each block loads a row of its own and multicasts another to the two pairs, and only the even blocks' barriers count.
__global__ __cluster_dims__(4) void load_in_pairs(const __grid_constant__ CUtensorMap map, int* out) {
  constexpr unsigned without_peer_bit = 0xfeffffff;
  __shared__ alignas(128) int rows[3][32];
  __shared__ raw::barrier bar;
  const int rank = static_cast<int>(blockIdx.x);
  raw::init(&bar, 1);
  raw::sync_cluster();
  const unsigned leaders = raw::shared(&bar) & without_peer_bit;
  raw::load_row_for_pair(rows[2], &map, rank, leaders);
  raw::multicast_row_for_pairs(rows[rank / 2], &map, 4 + rank, leaders, 0b0101 << rank % 2);
  if (rank % 2 == 0) {
    raw::arrive_with_bytes(&bar, 2 * sizeof rows);
    raw::wait(&bar, 0);
  }
  raw::sync_cluster();
  for (int i = 0; i < 3; ++i) out[3 * rank + i] = rows[i][31] / 32;
}

TEST(tensor_copies, of_a_pair_complete_on_the_barrier_of_one_block) {
  std::vector<int> numbers(std::size_t{8} * 32);
  std::iota(numbers.begin(), numbers.end(), 0);
  const test::device_buffer<int> tensor(numbers), out(12);
  load_in_pairs<<<4, 1>>>(
      raw::encoded(tensor.data(), {CU_TENSOR_MAP_DATA_TYPE_INT32, {32, 8}, {128}, {32, 1}}), out.data());
  EXPECT_EQ(out.read(), (std::vector{4, 6, 0, 5, 7, 1, 4, 6, 2, 5, 7, 3}));
}

__global__ void store_some_bytes(std::uint8_t* out, unsigned short mask) {
  __shared__ alignas(16) std::uint8_t counted[32];
  for (int i = 0; i < 32; ++i) counted[i] = static_cast<std::uint8_t>(i);
  raw::fence_shared_proxy();
  raw::store_masked(out, counted, sizeof counted, mask);
}

TEST(bulk_copies, store_only_the_bytes_of_their_mask) {
  for (const unsigned short mask : {0x0000, 0xffff, 0x8ce1}) {
    const test::device_buffer<std::uint8_t> out(32);
    store_some_bytes<<<1, 1>>>(out.data(), mask);
    bytes expected(32);
    for (int i = 0; i < 32; ++i) expected[i] = (mask >> i % 16 & 1) != 0 ? i : test::untouched;
    EXPECT_TRUE(test::same(out.read(), expected)) << mask;
  }
}

}  // namespace
