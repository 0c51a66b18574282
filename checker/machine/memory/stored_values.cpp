#include "machine/memory/stored_values.hpp"

#include <algorithm>
#include <cstring>
#include <functional>

namespace checker::machine {
namespace {

template <class Word>
lane_mask lanes_equal_to_memory(const stored_values& values, lane_mask lanes,
                                const per_lane<std::byte*>& targets) {
  for (std::size_t row = 0; row < values.rows.size() && lanes != 0; ++row) {
    for_each_lane(lanes, [&](int lane) {
      Word old;
      std::memcpy(&old, targets[lane] + row * sizeof old, sizeof old);
      lanes ^= lane_mask{old != static_cast<Word>(values.rows[row][lane])} << lane;
    });
  }
  return lanes;
}

bool are_rising(lane_mask lanes, const per_lane<std::byte*>& targets) {
  bool rises = true;
  const std::byte* previous = nullptr;
  for_each_lane(
      lanes, [&](int lane) { rises &= std::less()(std::exchange(previous, targets[lane]), targets[lane]); });
  return rises;
}

}  // namespace

lane_mask stored_values::lanes_that_keep(lane_mask lanes, const per_lane<std::byte*>& targets) const {
  lane_mask keep = row_bytes == 1   ? lanes_equal_to_memory<u8>(*this, lanes, targets)
                   : row_bytes == 2 ? lanes_equal_to_memory<u16>(*this, lanes, targets)
                   : row_bytes == 4 ? lanes_equal_to_memory<u32>(*this, lanes, targets)
                                    : lanes_equal_to_memory<u64>(*this, lanes, targets);
  if (are_rising(lanes, targets)) return keep;

  // A lane that shares its target with lower lanes finds there what the highest of those has stored.
  per_lane<u64> places{};
  for_each_lane(lanes, [&](int lane) { places[lane] = std::bit_cast<u64>(targets[lane]); });
  for_each_lane(lanes, [&](int lane) {
    u64 matches = 0;
    for (const u64 each : places) matches += each == places[lane] ? 1 : 0;
    for (int other = lane - 1; matches > 1 && other >= 0; --other) {
      if (places[other] != places[lane]) continue;
      const bool is_same = std::ranges::all_of(
          rows, [&](const u64* row) { return ((row[lane] ^ row[other]) & low_bits(8 * row_bytes)) == 0; });
      keep = is_same ? keep | lane_bit(lane) : keep & ~lane_bit(lane);
      break;
    }
  });
  return keep;
}

}  // namespace checker::machine
