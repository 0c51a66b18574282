#include "device/transfers.hpp"

#include <cstring>

namespace checker::device {
namespace {

using machine::u64;

bool is_empty(const box& size) { return size.width == 0 || std::ranges::count(size.counts, 0) != 0; }

/// The runs at one end of a transfer. It keeps its allocation alive.
class runs {
 public:
  runs(platform& p, const pitched& where, box size)
      : address_(std::bit_cast<u64>(where.start)), pitches_(where.pitches), size_(std::move(size)) {
    require(where.start != nullptr);
    u64 span = size_.width;
    for (std::size_t loop = 0; loop < pitches_.size(); ++loop) {
      require(pitches_[loop] >= size_.width, error::invalid_pitch);
      u64 last = 0;
      require(!__builtin_mul_overflow(pitches_[loop], size_.counts[loop] - 1, &last) &&
              !__builtin_add_overflow(span, last, &span) &&
              !__builtin_mul_overflow(count_, size_.counts[loop], &count_));
    }
    machine::allocation* memory = p.memory.find(address_);
    require(memory != nullptr ? memory->holds(address_, span)
                              : !machine::window::is_device_address(address_) && !where.is_for_device);
    if (memory != nullptr) owner_ = memory->shared_from_this();
  }

  bool is_pageable() const { return !owner_; }
  bool is_on_device() const { return owner_ && !owner_->is_host_visible(); }
  u64 count() const { return count_; }
  u64 width() const { return size_.width; }

  std::byte* run(u64 i) const {
    return owner_ ? owner_->bytes(start_of(i), width()) : std::bit_cast<std::byte*>(start_of(i));
  }

  void fill_run(u64 i, fill_pattern pattern) const {
    const auto low = static_cast<machine::u8>(pattern.value);
    const bool is_one_byte =
        ((pattern.value ^ low * 0x01010101U) & machine::low_bits(8 * static_cast<int>(pattern.bytes))) == 0;
    if (is_one_byte) return owner_->fill(start_of(i), width(), low);
    std::byte* bytes = run(i);
    for (u64 at = 0; at < width(); at += pattern.bytes)
      std::memcpy(bytes + at, &pattern.value, pattern.bytes);
  }

  void add_ranges(std::vector<analysis::host_range>& ranges, bool writes) const {
    if (is_pageable()) return;
    ranges.push_back({address_, width(), writes});
    for (u64 i = 1; i < count_; ++i) {
      if (analysis::host_range& last = ranges.back(); last.address + last.bytes == start_of(i)) {
        last.bytes += width();
      } else {
        ranges.push_back({start_of(i), width(), writes});
      }
    }
  }

  /// From now on reads a copy of what the host's memory holds now.
  void stage() {
    staged_ = std::make_shared<std::vector<std::byte>>(width() * count_);
    for (u64 i = 0; i < count_; ++i) std::memcpy(staged_->data() + i * width(), run(i), width());
    address_ = std::bit_cast<u64>(staged_->data());
    pitches_ = {width()};
    size_.counts = {count_};
  }

 private:
  u64 start_of(u64 i) const {
    u64 start = address_;
    for (std::size_t loop = 0; loop < pitches_.size(); i /= size_.counts[loop++])
      start += i % size_.counts[loop] * pitches_[loop];
    return start;
  }

  u64 address_;
  std::vector<std::size_t> pitches_;
  box size_;
  u64 count_ = 1;
  std::shared_ptr<machine::allocation> owner_;
  std::shared_ptr<std::vector<std::byte>> staged_;
};

}  // namespace

void copy(platform& p, stream& on, std::string name, const pitched& destination, const pitched& source,
          const box& size, host_waits waits) {
  if (is_empty(size)) return;
  const runs to(p, destination, size);
  runs from(p, source, size);

  const bool blocks = to.is_pageable() ||
                      (waits == host_waits::unless_on_device && !(to.is_on_device() && from.is_on_device()));
  if (from.is_pageable() && !blocks && !on.capturing) from.stage();
  memory_call call{[=] {
                     for (u64 i = 0; i < to.count(); ++i) std::memmove(to.run(i), from.run(i), to.width());
                   },
                   std::move(name)};
  from.add_ranges(call.ranges, false);
  to.add_ranges(call.ranges, true);
  const operation_ptr done = p.submit(on, {on.device(), std::move(call)});
  if (!blocks || !done) return;
  if (waits != host_waits::unobserved) return p.synchronise(done);
  p.engine.wait([&] { return done->done; });
  p.healthy(on.device());
}

void fill(platform& p, stream& on, std::string name, const pitched& destination, fill_pattern pattern,
          const box& size, host_waits waits) {
  if (is_empty(size)) return;
  const runs to(p, destination, size);
  require(!to.is_pageable() && std::bit_cast<u64>(destination.start) % pattern.bytes == 0);
  memory_call call{[=] {
                     for (u64 i = 0; i < to.count(); ++i) to.fill_run(i, pattern);
                   },
                   std::move(name)};
  to.add_ranges(call.ranges, true);
  const operation_ptr done = p.submit(on, {on.device(), std::move(call)});
  if (waits == host_waits::unless_on_device && !to.is_on_device()) p.synchronise(done);
}

}  // namespace checker::device
