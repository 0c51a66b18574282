// Which bytes of device memory have never been written. Fresh words hold machine::unwritten_word, so that any copy of them is unwritten too,
// and they cost nothing. A byte is unwritten if all of these hold:
//
// - it has the value that it has in that word;
// - so has the rest of its word, or the word is marked as partly written;
// - it is not marked as a byte to which the program has written that very value.
//
// Stores to different bytes of a word leave the same marks in any order, so clusters may run ahead.
#pragma once

#include <atomic>
#include <bitset>
#include <map>
#include <mutex>

#include "analysis/order/clock.hpp"
#include "machine/memory/memory.hpp"

namespace checker::analysis {

/// Any thread may call it. Sets of a word's bytes have a bit for each, and a word's address is aligned.
class unwritten_memory {
 public:
  static constexpr u64 word_bytes = sizeof machine::unwritten_word;
  static constexpr u32 whole_word = 0xf;

  /// By physical address.
  class marks {
   public:
    /// Adds those of one process, which has these bits in its physical addresses from now on.
    void take_over(const marks& own, u64 process_bits);

   private:
    friend unwritten_memory;
    static constexpr u64 page_bytes = 4096;

    struct page {
      std::bitset<page_bytes> written;
      std::bitset<page_bytes / word_bytes> partial;
    };

    std::atomic<bool>& filter_of(u64 page_number) {
      return pages_with_partial_words[page_number % pages_with_partial_words.size()];
    }

    std::map<u64, page> pages;
    std::atomic<bool> has_partial_words = false;
    std::array<std::atomic<bool>, 1 << 16> pages_with_partial_words{};
  };

  unwritten_memory(machine::address_space& memory, marks& kept) : memory_(memory), marks_(kept) {}

  /// The bytes that have their unwritten value.
  static u32 bytes_that_look_unwritten(u32 word) {
    const u32 differences = word ^ machine::unwritten_word;
    u32 found = 0;
    for (u32 i = 0; i < word_bytes; ++i) found |= static_cast<u8>(differences >> 8 * i) == 0 ? 1U << i : 0;
    return found;
  }

  /// Quick tests, which err towards true.
  bool has_partial_words() const { return marks_.has_partial_words.load(std::memory_order_relaxed); }
  bool may_be_partial(u64 address) const {
    return marks_.filter_of(page_of(address)).load(std::memory_order_relaxed);
  }

  /// Of the word at that address, which holds `word`.
  u32 unwritten_bytes(u64 address, u32 word) {
    return word == machine::unwritten_word || may_be_partial(address) ? look_up(address, word) : 0;
  }

  /// The bytes `stored` of a word that held `before` are overwritten. Of those, `unwritten` get copies of unwritten ones.
  void on_store(u64 address, u32 before, u32 stored, u32 unwritten);
  /// Whole words get values that are not known here.
  void on_overwrite(u64 address, u64 bytes);
  /// The range has been made fresh again.
  void forget_written(u64 address, u64 bytes);

  /// Before and after the host copies to or sets a range, which it then sees as `contents`. `source` is 0 for a memset.
  void before_transfer(u64 address, u64 bytes);
  void after_transfer(u64 address, std::span<const std::byte> contents, u64 source);

 private:
  using page = marks::page;
  static constexpr u64 page_bytes = marks::page_bytes;

  u64 page_of(u64 address) const { return memory_.physical_of(address) / page_bytes; }
  u32 look_up(u64 address, u32 word);
  bool is_device_memory(u64 address) const;
  /// Calls `visit(page, offset)` for each whole word of the range whose page has marks.
  template <class Visit>
  void for_each_marked_word(u64 address, u64 bytes, Visit visit);

  machine::address_space& memory_;
  marks& marks_;
  std::mutex lock_;
};

}  // namespace checker::analysis
