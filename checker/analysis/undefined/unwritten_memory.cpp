#include "analysis/undefined/unwritten_memory.hpp"

#include <cstring>

namespace checker::analysis {

void unwritten_memory::marks::take_over(const marks& own, u64 process_bits) {
  for (const auto& [number, each] : own.pages) {
    pages[number | process_bits / page_bytes] = each;
    if (each.partial.any()) has_partial_words = filter_of(number | process_bits / page_bytes) = true;
  }
}

bool unwritten_memory::is_device_memory(u64 address) const {
  const machine::allocation* owner = memory_.find(address);
  return owner != nullptr && owner->kind() == machine::memory_kind::device;
}

u32 unwritten_memory::look_up(u64 address, u32 word) {
  u32 found = bytes_that_look_unwritten(word);
  if (found == 0 || !is_device_memory(address)) return 0;
  const std::scoped_lock held(lock_);
  const auto its = marks_.pages.find(page_of(address));
  const u64 offset = address % page_bytes;
  if (its == marks_.pages.end()) return found == whole_word ? found : 0;
  if (found != whole_word && !its->second.partial[offset / word_bytes]) return 0;
  for (u32 i = 0; i < word_bytes; ++i) found &= its->second.written[offset + i] ? ~(1U << i) : whole_word;
  return found;
}

void unwritten_memory::on_store(u64 address, u32 before, u32 stored, u32 unwritten) {
  const std::scoped_lock held(lock_);
  if (unwritten == whole_word && !marks_.pages.contains(page_of(address))) return;
  page& its = marks_.pages[page_of(address)];
  const u64 offset = address % page_bytes;
  const bool was_all_written = before != machine::unwritten_word && !its.partial[offset / word_bytes];
  bool has_unwritten = false;
  for (u32 i = 0; i < word_bytes; ++i) {
    if ((stored >> i & 1) != 0 || was_all_written) its.written[offset + i] = (unwritten >> i & 1) == 0;
    has_unwritten = has_unwritten || !its.written[offset + i];
  }
  const bool is_partial = has_unwritten && unwritten != whole_word;
  its.partial[offset / word_bytes] = is_partial;
  if (is_partial) marks_.has_partial_words = marks_.filter_of(page_of(address)) = true;
}

template <class Visit>
void unwritten_memory::for_each_marked_word(u64 address, u64 bytes, Visit visit) {
  const std::scoped_lock held(lock_);
  memory_.for_each_physical(address, bytes, [&](u64, u64 physical, u64 count) {
    const u64 first = machine::round_up(physical, word_bytes), end = physical + count;
    for (auto each = marks_.pages.lower_bound(first / page_bytes);
         each != marks_.pages.end() && each->first * page_bytes < end; ++each) {
      const u64 start = each->first * page_bytes;
      for (u64 word = std::max(first, start); word + word_bytes <= std::min(end, start + page_bytes);
           word += word_bytes)
        visit(each->second, word - start);
    }
  });
}

void unwritten_memory::on_overwrite(u64 address, u64 bytes) {
  if (has_partial_words())
    for_each_marked_word(address, bytes,
                         [](page& its, u64 offset) { its.partial[offset / word_bytes] = false; });
}

void unwritten_memory::forget_written(u64 address, u64 bytes) {
  for_each_marked_word(address, bytes, [](page& its, u64 offset) {
    its.partial[offset / word_bytes] = false;
    for (u64 i = 0; i < word_bytes; ++i) its.written[offset + i] = false;
  });
}

void unwritten_memory::before_transfer(u64 address, u64 bytes) {
  on_overwrite(address, bytes);
  const u64 end = address + bytes;
  for (const u64 edge : {address, end}) {
    const u64 word = edge - edge % word_bytes;
    if (word == edge) continue;
    u32 before = 0, stored = 0;
    std::memcpy(&before, memory_.find(address)->bytes(word, word_bytes), word_bytes);
    for (u32 i = 0; i < word_bytes; ++i) stored |= word + i - address < bytes ? 1U << i : 0;
    on_store(word, before, stored, 0);
  }
}

void unwritten_memory::after_transfer(u64 address, std::span<const std::byte> contents, u64 source) {
  const bool keeps_words = source != 0 && (address - source) % word_bytes == 0 && is_device_memory(source);
  if (keeps_words && marks_.pages.empty()) return;
  for (u64 at = -address % word_bytes; at + word_bytes <= contents.size(); at += word_bytes) {
    u32 word = 0;
    std::memcpy(&word, &contents[at], word_bytes);
    const u32 unwritten = keeps_words ? unwritten_bytes(source + at, word) : 0;
    if (word == machine::unwritten_word || unwritten != 0)
      on_store(address + at, word, whole_word, unwritten);
  }
}

}  // namespace checker::analysis
