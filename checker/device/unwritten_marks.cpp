#include "device/unwritten_marks.hpp"

#include <cstring>

#include "analysis/analyser.hpp"

namespace checker::device {
namespace {

using machine::u64;

constexpr u64 word_bytes = analysis::unwritten_memory::word_bytes;

}  // namespace

bool find_unwritten(platform& p, const pitched& on_device, const box& size, std::uint8_t* marks) {
  const auto start = std::bit_cast<u64>(on_device.start);
  machine::allocation* memory = p.memory.find(start);
  if (!p.engine.checks || memory == nullptr || memory->is_host_visible()) return false;
  bool has_any = false;
  for_each_run(on_device, size, [&](u64 offset) {
    const u64 first = start + offset, end = first + size.width, aligned = first - first % word_bytes;
    const std::byte* contents = memory->bytes(aligned, end - aligned);
    for (u64 word = aligned; word < end && memory->holds(word, word_bytes); word += word_bytes) {
      if (std::memcmp(contents + (word - aligned), &machine::unwritten_word, word_bytes) != 0 ||
          p.engine.checks->unwritten().unwritten_bytes(word, machine::unwritten_word) !=
              analysis::unwritten_memory::whole_word)
        continue;
      has_any = true;
      if (marks == nullptr) return;
      std::fill(marks + (std::max(word, first) - start), marks + (std::min(word + word_bytes, end) - start),
                1);
    }
  });
  return has_any;
}

void plant_unwritten(const pitched& on_device, const box& size, std::byte* on_host,
                     const std::uint8_t* marks) {
  const auto start = std::bit_cast<u64>(on_device.start);
  for_each_run(on_device, size, [&](u64 offset) {
    for (u64 at = offset + -(start + offset) % word_bytes; at + word_bytes <= offset + size.width;
         at += word_bytes) {
      if (std::count(marks + at, marks + at + word_bytes, 0) == 0)
        std::memcpy(on_host + at, &machine::unwritten_word, word_bytes);
    }
  });
}

}  // namespace checker::device
