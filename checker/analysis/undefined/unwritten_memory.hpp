// Which words of device memory have never been written. They hold machine::unwritten_word, so that any copy of them is unwritten too,
// and cost nothing. All that is kept is where a program has written that very value.
#pragma once

#include <bitset>
#include <map>
#include <mutex>

#include "analysis/order/clock.hpp"
#include "machine/memory/memory.hpp"

namespace checker::analysis {

/// Any thread may call it.
class unwritten_memory {
 public:
  static constexpr u64 word_bytes = sizeof machine::unwritten_word;

  explicit unwritten_memory(machine::address_space& memory) : memory_(memory) {}

  /// Whether 1 to 8 bytes, which are aligned to their number, are what they would be in unwritten memory at that address.
  static bool look_unwritten(u64 value, u64 address, u64 bytes) {
    constexpr u64 two_words = u64{machine::unwritten_word} << 32 | machine::unwritten_word;
    return ((value ^ two_words >> 8 * (address % word_bytes)) &
            machine::low_bits(static_cast<int>(8 * bytes))) == 0;
  }

  /// For a word that holds machine::unwritten_word.
  bool is_unwritten(u64 address);
  void set_written(u64 address, bool is_written);
  /// The range has been made fresh again.
  void forget_written(u64 address, u64 bytes);

  /// After the host has copied or set a range, which it sees as `contents`. `source` is 0 for a memset.
  void on_transfer(u64 address, std::span<const std::byte> contents, u64 source);

 private:
  static constexpr u64 page_words = 1024;

  machine::address_space& memory_;
  std::mutex lock_;
  std::map<u64, std::bitset<page_words>> written_;
};

}  // namespace checker::analysis
