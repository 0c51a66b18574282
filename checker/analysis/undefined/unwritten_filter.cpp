#include "analysis/undefined/unwritten_filter.hpp"

namespace checker::analysis {
namespace {

using machine::for_each_lane;
using machine::per_lane;

constexpr u64 word_bytes = unwritten_memory::word_bytes;

lane_mask lanes_near_partial_words(const unwritten_memory& marks, lane_mask lanes,
                                   const per_lane<u64>& addresses) {
  lane_mask found = 0;
  for_each_lane(marks.has_partial_words() ? lanes : 0, [&](int lane) {
    found |= marks.may_be_partial(addresses[lane]) ? machine::lane_bit(lane) : 0;
  });
  return found;
}

bool may_read_unwritten(unwritten_memory& marks, lane_mask lanes, const machine::memory_access& what,
                        const per_lane<u64>& addresses, const per_lane<std::byte*>& contents) {
  bool found = false;
  for_each_lane(lanes, [&](int lane) {
    for (int at = 0; at < what.bytes; at += word_bytes)
      found |= word_round(addresses[lane], contents[lane] + at) == machine::unwritten_word;
  });
  for_each_lane(lanes_near_partial_words(marks, lanes, addresses), [&](int lane) {
    // An atomic may leave any value.
    found = found || what.kind != machine::access_kind::load;
    for (int at = 0; at < what.bytes && !found; at += word_bytes)
      found = marks.unwritten_bytes(addresses[lane] / word_bytes * word_bytes + at,
                                    word_round(addresses[lane], contents[lane] + at)) != 0;
  });
  return found;
}

/// For a store of less than a word: whether it writes only a part of a fresh one. Neighbouring lanes often fill a word together.
bool leaves_a_partial_word(lane_mask lanes, const machine::memory_access& what,
                           const per_lane<u64>& addresses, const per_lane<std::byte*>& contents) {
  if (what.range.bytes >= word_bytes && what.range.address % word_bytes == 0) return false;
  bool found = false, is_fresh = false;
  u64 word = 0, stored = 0;
  for_each_lane(lanes, [&](int lane) {
    if (std::exchange(word, addresses[lane] / word_bytes) != addresses[lane] / word_bytes) {
      found = found || (is_fresh && stored != unwritten_memory::whole_word);
      is_fresh = word_round(addresses[lane], contents[lane]) == machine::unwritten_word;
      stored = 0;
    }
    stored |= machine::low_bits(what.bytes) << addresses[lane] % word_bytes;
  });
  return found || (is_fresh && stored != unwritten_memory::whole_word);
}

bool stores_what_looks_unwritten(const unwritten_memory& marks, machine::warp& w, lane_mask lanes,
                                 const machine::memory_access& what, const per_lane<u64>& addresses) {
  constexpr u64 two_words = u64{machine::unwritten_word} << 32 | machine::unwritten_word;
  const u64 step = std::min(what.element_bytes, 8),
            compared = machine::low_bits(8 * std::min(what.element_bytes, 4));
  const lane_mask near_partial = lanes_near_partial_words(marks, lanes, addresses);
  bool found = false;
  u64 offset = 0;
  for (const machine::reg row : w.instruction_of(machine::first_lane(lanes)).flow->inputs) {
    const u64* values = w.values(row);
    const auto differences = [&](int lane) {
      return values[lane] ^ two_words >> 8 * ((addresses[lane] + offset) % word_bytes);
    };
    for_each_lane(lanes, [&](int lane) {
      found |= (differences(lane) & compared) == 0 || values[lane] >> 32 == machine::unwritten_word;
    });
    for_each_lane(near_partial, [&](int lane) {
      for (u64 i = 0; i < step; ++i) found |= static_cast<u8>(differences(lane) >> 8 * i) == 0;
    });
    offset += step;
  }
  return found;
}

}  // namespace

bool may_meet_unwritten(unwritten_memory& marks, machine::warp& w, lane_mask lanes,
                        const machine::memory_access& what, const per_lane<u64>& addresses,
                        const per_lane<std::byte*>& contents) {
  if (what.kind != machine::access_kind::store)
    return may_read_unwritten(marks, lanes, what, addresses, contents);
  return stores_what_looks_unwritten(marks, w, lanes, what, addresses) ||
         (static_cast<u64>(what.bytes) < word_bytes &&
          leaves_a_partial_word(lanes, what, addresses, contents));
}

}  // namespace checker::analysis
