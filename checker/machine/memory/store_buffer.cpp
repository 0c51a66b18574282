#include "machine/memory/store_buffer.hpp"

#include <algorithm>
#include <cstring>

#include "machine/memory/memory.hpp"

namespace checker::machine {

std::size_t store_buffer::slot_for(const std::byte* home) const {
  const u64 mask = table_.size() - 1;
  u64 i = std::bit_cast<u64>(home) / line_bytes * 0x9e3779b97f4a7c15 >> 32 & mask;
  while (table_[i] != nullptr && table_[i]->home != home) i = (i + 1) & mask;
  return i;
}

store_buffer::line* store_buffer::find(const std::byte* home) const {
  const auto address = std::bit_cast<u64>(home);
  return address < lowest_home_ || address > highest_home_ ? nullptr : table_[slot_for(home)];
}

store_buffer::line& store_buffer::find_or_add(std::byte* home) {
  if (line* known = find(home)) return *known;
  const std::size_t count = lines_.size();
  if (2 * count >= table_.size()) {
    table_.assign(2 * table_.size(), nullptr);
    for (std::size_t i = 0; i < count; ++i) table_[slot_for(storage_[i]->home)] = storage_[i].get();
  }
  if (count == storage_.size()) storage_.push_back(std::make_unique<line>());
  line& fresh = *storage_[count];
  std::memcpy(fresh.bytes.data(), home, line_bytes);
  fresh.written = {};
  fresh.home = home;
  table_[slot_for(home)] = &fresh;

  const auto address = std::bit_cast<u64>(home);
  lowest_home_ = std::min(lowest_home_, address);
  highest_home_ = std::max(highest_home_, address);
  lines_.add(part_of(address / allocation::page_bytes), &fresh);
  return fresh;
}

void store_buffer::redirect_loads(lane_mask lanes, per_lane<std::byte*>& bytes) {
  accesses_ += std::popcount(lanes);
  if (lines_.size() == 0) return;
  const std::byte* home = nullptr;
  line* current = nullptr;
  for_each_lane(lanes, [&](int lane) {
    const u64 offset = offset_in_line(bytes[lane]);
    if (bytes[lane] - offset != home) current = find(home = bytes[lane] - offset);
    if (current != nullptr) bytes[lane] = &current->bytes[offset];
  });
}

void store_buffer::redirect_stores(lane_mask lanes, int size, per_lane<std::byte*>& bytes) {
  accesses_ += std::popcount(lanes);
  const u64 bits = low_bits(size);
  line* current = nullptr;
  for_each_lane(lanes, [&](int lane) {
    const u64 offset = offset_in_line(bytes[lane]);
    if (current == nullptr || bytes[lane] - offset != current->home)
      current = &find_or_add(bytes[lane] - offset);
    current->written[offset / 64] |= bits << offset % 64;
    bytes[lane] = &current->bytes[offset];
  });
}

void store_buffer::read(std::byte* to, const std::byte* global, u64 size) {
  for (u64 done = 0; done < size; ++accesses_) {
    const u64 offset = offset_in_line(global + done);
    const u64 step = std::min(size - done, line_bytes - offset);
    const line* own = find(global + done - offset);
    std::memcpy(to + done, own != nullptr ? &own->bytes[offset] : global + done, step);
    done += step;
  }
}

void store_buffer::write(std::byte* global, const std::byte* from, u64 size) {
  for (u64 done = 0; done < size; ++accesses_) {
    const u64 offset = offset_in_line(global + done);
    const u64 step = std::min(size - done, 64 - offset % 64);
    line& own = find_or_add(global + done - offset);
    std::memcpy(&own.bytes[offset], from + done, step);
    own.written[offset / 64] |= low_bits(static_cast<int>(step)) << offset % 64;
    done += step;
  }
}

std::optional<std::byte> store_buffer::written_to(const std::byte* global) const {
  const u64 offset = offset_in_line(global);
  const line* own = find(global - offset);
  if (own == nullptr || (own->written[offset / 64] >> offset % 64 & 1) == 0) return std::nullopt;
  return own->bytes[offset];
}

void store_buffer::commit(std::size_t part) const {
  lines_.for_each_in(part, [](const line* each, u32) {
    for (u64 start = 0; start < line_bytes; start += 64) {
      u64 written = each->written[start / 64];
      if (written == ~u64{0}) {
        std::memcpy(each->home + start, &each->bytes[start], 64);
        continue;
      }
      while (written != 0) {
        const int first = std::countr_zero(written);
        const int count = std::countr_one(written >> first);
        std::memcpy(each->home + start + first, &each->bytes[start + first], count);
        written &= ~low_bits(first + count);
      }
    }
  });
}

void store_buffer::clear() {
  if (lines_.size() != 0) std::ranges::fill(table_, nullptr);
  lines_.clear();
  lowest_home_ = ~u64{0};
  highest_home_ = accesses_ = 0;
}

}  // namespace checker::machine
