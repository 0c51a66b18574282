// tcgen05.cp and tcgen05.shift. Like a product, each takes effect when it starts.
#include <cstring>

#include <fmt/core.h>

#include "machine/instructions/tcgen05.hpp"
#include "machine/tensor/descriptors.hpp"
#include "machine/tensor/tensor_memory.hpp"

namespace checker::machine {
namespace {

constexpr int words_in_chunk = shared_matrix::chunk_bytes / 4;

struct tensor_memory_copy {
  bool is_for_pair;
  int rows;
  int chunks_in_row;
  /// Of an element in shared memory. With fewer than 8, each element gets a byte of its own.
  int element_bits;
  /// Each 32 rows go to two neighbouring quarters of the lanes.
  bool pairs_neighbours;

  rows_of_lanes place_rows(const warp& w, int lane, int first_lane) const;
  std::array<u8, shared_matrix::chunk_bytes> read_chunk(warp& w, int lane, u64 address) const;
  void run(warp& w, int lane, tensor_address to, u64 descriptor) const;
};

rows_of_lanes tensor_memory_copy::place_rows(const warp& w, int lane, int first_lane) const {
  // Four rows go to one lane of each quarter.
  if (first_lane >= (rows == 4 ? warp_size : 1)) {
    misuse_tensor_memory(
        w, lane, fmt::format("a copy of {} rows starts at lane {} of tensor memory", rows, first_lane),
        "start it at lane 0; only a copy of 4 rows may start at another of the first 32");
  }
  rows_of_lanes found;
  for (int each = 0; each < tensor_lanes; ++each) {
    found[each] = rows == 4          ? (each % warp_size == first_lane ? each / warp_size : -1)
                  : pairs_neighbours ? each / 64 * warp_size + each % warp_size
                                     : each % rows;
  }
  return found;
}

std::array<u8, shared_matrix::chunk_bytes> tensor_memory_copy::read_chunk(warp& w, int lane,
                                                                          u64 address) const {
  std::array<u8, shared_matrix::chunk_bytes> packed, bytes;
  std::memcpy(packed.data(),
              locate_range(w, lane, ptx::state_space::cluster_shared, address, packed.size(), 1, false).data,
              packed.size());
  if (element_bits == 8) return packed;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const std::size_t bit = i * element_bits;
    const u32 value = (packed[bit / 8] | packed[bit / 8 + 1] << 8) >> bit % 8 & low_bits(element_bits);
    bytes[i] = static_cast<u8>(value << shift_in_byte(element_bits));
  }
  return bytes;
}

void tensor_memory_copy::run(warp& w, int lane, tensor_address to, u64 descriptor) const {
  const ptx::type element{ptx::type_kind::bits, element_bits};
  const shared_layout layout = read_shared_descriptor(w, lane, descriptor, element, false);
  const rows_of_lanes row_of_lane = place_rows(w, lane, to.lane);
  tensor_region region{{}, to.column, chunks_in_row * words_in_chunk, true};
  for (int each = 0; each < tensor_lanes; ++each) region.lanes[each] = row_of_lane[each] >= 0;

  for (block* owner : blocks_of_group(w, lane, is_for_pair)) {
    tensor_memory& memory = tensor_memory_of(*owner);
    memory.expect_allocated(w, lane, region, "the target of a copy");
    const shared_matrix source(layout, owner->shared_base(),
                               {0, rows, shared_matrix::chunk_bytes, chunks_in_row}, element, false);
    // The chunks come row after row.
    std::vector<std::array<u8, shared_matrix::chunk_bytes>> bytes;
    bytes.reserve(source.chunks.size());
    for (const shared_matrix::chunk& each : source.chunks) bytes.push_back(read_chunk(w, lane, each.address));
    if (w.world.events != nullptr) {
      using enum tensor_work_event::kinds;
      w.world.events->tensor_work_started(
          w, lane,
          {rows == 4 ? copy_of_four_rows : copy, *owner, {&region, 1}, &row_of_lane, nullptr, &source});
    }
    for (int each = 0; each < tensor_lanes; ++each) {
      if (region.lanes[each]) {
        std::memcpy(memory.words() + tensor_word(each, to.column),
                    &bytes[std::size_t{1} * row_of_lane[each] * chunks_in_row], region.columns * sizeof(u32));
      }
    }
  }
  ++w.activity.changes;
}

void shift_tensor_lanes(warp& w, int lane, tensor_address at, bool is_for_pair) {
  if (at.lane % warp_size != 0) {
    misuse_tensor_memory(w, lane, fmt::format("a shift starts at lane {} of tensor memory", at.lane),
                         "start it at a multiple of 32");
  }
  const tensor_region region{tensor_lane_set().set(), at.column, tensor_factor_columns, true};
  for (block* owner : blocks_of_group(w, lane, is_for_pair)) {
    tensor_memory& memory = tensor_memory_of(*owner);
    memory.expect_allocated(w, lane, region, "a shifted matrix");
    if (w.world.events != nullptr)
      w.world.events->tensor_work_started(w, lane, {tensor_work_event::kinds::shift, *owner, {&region, 1}});
    shift_lanes(memory.words(), region);
  }
  ++w.activity.changes;
}

}  // namespace

action copy_to_tensor_memory(decoder& d) {
  const int shape = d.take_one({"128x256b", "4x256b", "128x128b", "64x128b", "32x128b"});
  tensor_memory_copy copy{take_is_for_pair(d), std::array{128, 4, 128, 64, 32}[shape], shape < 2 ? 2 : 1, 8,
                          false};
  if (copy.rows == 64) copy.pairs_neighbours = d.take_one({"warpx2::02_13", "warpx2::01_23"}) == 1;
  if (copy.rows == 32) d.require(d.take("warpx4"));
  if (d.take("b8x16")) copy.element_bits = d.take_one({"b4x16_p64", "b6x16_p32"}) == 0 ? 4 : 6;
  return [copy, to = take_tensor_address(d, 0), descriptor = d.input(1)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      copy.run(w, lane, tensor_address(to.generic(w, lane)), w.values(descriptor)[lane]);
    });
  };
}

action shift_tensor_memory(decoder& d) {
  d.require(d.take("down"));
  return [is_for_pair = take_is_for_pair(d), at = take_tensor_address(d, 0)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      shift_tensor_lanes(w, lane, tensor_address(at.generic(w, lane)), is_for_pair);
    });
  };
}

}  // namespace checker::machine
