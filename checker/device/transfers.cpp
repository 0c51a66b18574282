#include "device/transfers.hpp"

#include <cstring>

#include "analysis/analyser.hpp"
#include "device/captured_memory.hpp"
#include "device/pool_allocators.hpp"

namespace checker::device {
namespace {

using machine::u64;

bool is_empty(const box& size) { return size.width == 0 || std::ranges::count(size.counts, 0) != 0; }

/// The runs at one end of a transfer. It keeps its allocation alive.
class runs {
 public:
  runs(platform& p, const pitched& where, box size)
      : address_(std::bit_cast<u64>(where.start)),
        pitches_(where.pitches),
        size_(std::move(size)),
        has_unwritten_(where.has_unwritten) {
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
  bool is_pinned() const {
    return owner_ && owner_->is_host_visible() && owner_->kind() != machine::memory_kind::managed;
  }
  bool is_on_host() const { return is_pageable() || is_pinned(); }
  u64 address() const { return address_; }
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
    ranges.push_back({address_, width(), writes});
    for (u64 i = 1; i < count_; ++i) {
      if (analysis::host_range& last = ranges.back(); last.address + last.bytes == start_of(i)) {
        last.bytes += width();
      } else {
        ranges.push_back({start_of(i), width(), writes});
      }
    }
  }

  void announce(analysis::analyser* checks, u64 i) const {
    if (checks != nullptr && is_on_device()) checks->unwritten().before_transfer(start_of(i), width());
  }

  /// After run i has been written, from `source` if that is not null.
  void tell(analysis::analyser* checks, u64 i, const runs* source) const {
    if (checks == nullptr || !is_on_device()) return;
    if (source != nullptr && source->has_unwritten_)
      return checks->unwritten().forget_written(start_of(i), width());
    checks->unwritten().after_transfer(start_of(i), {run(i), width()},
                                       source != nullptr ? source->start_of(i) : 0);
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
  u64 start_of(u64 i) const { return address_ + offset_of_run(i, pitches_, size_); }

  u64 address_;
  std::vector<std::size_t> pitches_;
  box size_;
  bool has_unwritten_;
  u64 count_ = 1;
  std::shared_ptr<machine::allocation> owner_;
  std::shared_ptr<std::vector<std::byte>> staged_;
};

enum class promise {
  nothing,
  /// The data is there when the call returns, as it must be for memory that may then be gone. But nothing is said of any order.
  data,
  /// The same, and the stream's earlier work is done.
  data_and_earlier_work,
  completion,
};

/// What "API synchronization behavior" in NVIDIA's manual promises when a copy returns.
promise promise_of(const runs& to, const runs& from, host_waits waits) {
  if (waits != host_waits::unobserved && to.is_on_host() && from.is_on_host()) return promise::completion;
  if (waits != host_waits::unless_on_device) return to.is_pageable() ? promise::data : promise::nothing;
  if (to.is_on_device() && from.is_pageable()) return promise::data_and_earlier_work;
  return to.is_on_device() && from.is_on_device() ? promise::nothing : promise::completion;
}

/// Makes a call that is being captured check first that the memory at one of its ends is still there.
void expect_to_last(platform& p, const stream& on, memory_call& call, const runs& end, bool is_written) {
  if (!on.capturing) return;
  const auto memory =
      std::make_shared<captured_memory>(p.engine, end.address(), is_written, call.name,
                                        submitted_work{.device = on.device(), .stream = on.number});
  call.run = [memory, run = std::move(call.run)] {
    if (memory->is_still_there()) run();
  };
}

void watch_target(platform& p, const runs& to, const operation_ptr& copy) {
  std::vector<analysis::host_range> ranges;
  to.add_ranges(ranges, true);
  const host::call_stack called_from = host::capture_stack();
  for (const analysis::host_range& each : ranges)
    p.engine.watch.watch_target({each.address, each.bytes}, copy, called_from);
}

}  // namespace

u64 offset_of_run(u64 i, const std::vector<std::size_t>& pitches, const box& size) {
  u64 offset = 0;
  for (std::size_t loop = 0; loop < pitches.size(); i /= size.counts[loop++])
    offset += i % size.counts[loop] * pitches[loop];
  return offset;
}

void copy(platform& p, stream& on, std::string name, const pitched& destination, const pitched& source,
          const box& size, host_waits waits) {
  if (is_empty(size)) return;
  const runs to(p, destination, size);
  runs from(p, source, size);

  const promise promised = promise_of(to, from, waits);
  if (from.is_pageable() && promised == promise::nothing && !on.capturing) from.stage();
  if (promised == promise::data_and_earlier_work && !on.capturing) p.synchronise(p.streams.end_of(on));
  memory_call call{[=, &owner = p.engine] {
                     analysis::analyser* const checks = owner.checks.get();
                     for (u64 i = 0; i < to.count(); ++i) {
                       to.announce(checks, i);
                       std::memmove(to.run(i), from.run(i), to.width());
                       to.tell(checks, i, &from);
                     }
                   },
                   std::move(name)};
  if (!from.is_pageable()) from.add_ranges(call.ranges, false);
  if (!to.is_pageable()) to.add_ranges(call.ranges, true);
  expect_to_last(p, on, call, from, false);
  expect_to_last(p, on, call, to, true);
  hold_to_pieces(p, call, p.engine.world.pieces.now());
  const operation_ptr done = p.submit(on, {on.device(), std::move(call)});
  if (promised == promise::nothing || !done) return;
  promised == promise::completion ? p.synchronise(done) : p.wait_unobserved(done);
  if (promised == promise::data && waits == host_waits::where_it_must) watch_target(p, to, done);
}

void copy_between_contexts(platform& p, stream& on, std::string name, const pitched& to, const pitched& from,
                           std::size_t bytes, std::initializer_list<context*> owners) {
  std::vector<operation_ptr> earlier;
  for (const context* each : owners) {
    p.streams.forbid_any_capture(*each);
    std::ranges::copy(p.streams.last_operations(*each), std::back_inserter(earlier));
  }
  p.streams.submit(on, {on.device()}, std::move(earlier));
  copy(p, on, std::move(name), to, from, {bytes}, host_waits::where_it_must);
  for (context* each : owners) each->before_all_streams = on.last;
}

void fill(platform& p, stream& on, std::string name, const pitched& destination, fill_pattern pattern,
          const box& size, host_waits waits) {
  if (is_empty(size)) return;
  const runs to(p, destination, size);
  require(!to.is_pageable() && std::bit_cast<u64>(destination.start) % pattern.bytes == 0);
  const bool may_look_unwritten = pattern.value == machine::unwritten_word;
  memory_call call{[=, &owner = p.engine] {
                     analysis::analyser* const checks = owner.checks.get();
                     for (u64 i = 0; i < to.count(); ++i) {
                       to.announce(checks, i);
                       to.fill_run(i, pattern);
                       if (may_look_unwritten) to.tell(checks, i, nullptr);
                     }
                   },
                   std::move(name)};
  to.add_ranges(call.ranges, true);
  expect_to_last(p, on, call, to, true);
  hold_to_pieces(p, call, p.engine.world.pieces.now());
  const operation_ptr done = p.submit(on, {on.device(), std::move(call)});
  if (waits == host_waits::unless_on_device && to.is_pinned()) p.synchronise(done);
}

}  // namespace checker::device
