#include "analysis/undefined/unwritten_memory.hpp"

#include <cstring>

namespace checker::analysis {

bool unwritten_memory::is_unwritten(u64 address) {
  const machine::allocation* owner = memory_.find(address);
  if (owner == nullptr || owner->kind() != machine::memory_kind::device) return false;
  const std::scoped_lock held(lock_);
  const auto page = written_.find(address / word_bytes / page_words);
  return page == written_.end() || !page->second[address / word_bytes % page_words];
}

void unwritten_memory::set_written(u64 address, bool is_written) {
  const std::scoped_lock held(lock_);
  const u64 page = address / word_bytes / page_words;
  if (is_written || written_.contains(page)) written_[page][address / word_bytes % page_words] = is_written;
}

void unwritten_memory::forget_written(u64 address, u64 bytes) {
  const std::scoped_lock held(lock_);
  const u64 first = address / word_bytes, end = (address + bytes) / word_bytes;
  for (auto page = written_.lower_bound(first / page_words);
       page != written_.end() && page->first * page_words < end; ++page) {
    const u64 start = page->first * page_words;
    for (u64 word = std::max(first, start); word < std::min(end, start + page_words); ++word)
      page->second[word - start] = false;
  }
}

void unwritten_memory::on_transfer(u64 address, std::span<const std::byte> contents, u64 source) {
  if (!machine::window::is_device_address(address)) return;
  const bool keeps_words = machine::window::is_device_address(source) && (address - source) % word_bytes == 0;
  if (keeps_words && written_.empty() && memory_.find(source) != nullptr &&
      memory_.find(source)->kind() == machine::memory_kind::device)
    return;
  for (u64 at = -address % word_bytes; at + word_bytes <= contents.size(); at += word_bytes) {
    u32 word = 0;
    std::memcpy(&word, &contents[at], word_bytes);
    if (word == machine::unwritten_word)
      set_written(address + at, !keeps_words || !is_unwritten(source + at));
  }
}

}  // namespace checker::analysis
