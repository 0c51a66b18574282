// Almost no access to global memory has to do with unwritten bytes. This tells that quickly.
#pragma once

#include <cstring>

#include "analysis/undefined/unwritten_memory.hpp"
#include "machine/warp.hpp"

namespace checker::analysis {

/// The aligned word that holds the address, whose byte is at `contents`.
inline u32 word_round(u64 address, const std::byte* contents) {
  u32 word = 0;
  std::memcpy(&word, contents - address % sizeof word, sizeof word);
  return word;
}

/// False if the access neither reads an unwritten byte nor changes what `unwritten_memory` must know.
bool may_meet_unwritten(unwritten_memory& marks, machine::warp& w, lane_mask lanes,
                        const machine::memory_access& what, const machine::per_lane<u64>& addresses,
                        const machine::per_lane<std::byte*>& contents);

}  // namespace checker::analysis
