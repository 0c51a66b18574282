#include "device/collectives/payloads.hpp"

#include <fmt/core.h>

#include "analysis/analyser.hpp"
#include "device/pool_allocators.hpp"
#include "device/unwritten_marks.hpp"

namespace checker::device {
namespace {

using machine::u64;

template <class Run>
memory_call call_on(platform& p, const std::string& name, const analysis::host_range& range, const Run& run) {
  expect_buffer(p, range.address, range.bytes, "a buffer");
  memory_call call{[run, range, owner = p.memory.find(range.address)->shared_from_this()] {
                     run(*owner, std::span(owner->bytes(range.address, range.bytes), range.bytes));
                   },
                   name,
                   {range}};
  hold_to_pieces(p, call, p.engine.world.pieces.now());
  return call;
}

}  // namespace

void expect_buffer(platform& p, u64 address, u64 bytes, const char* which) {
  const machine::allocation* memory = p.memory.find(address);
  if (bytes != 0 && (memory == nullptr || !memory->holds(address, bytes)))
    throw failure{error::invalid_value,
                  fmt::format("{} of {} bytes does not lie in one allocation of CUDA's", which, bytes)};
}

memory_call read_payload(platform& p, const std::string& name, u64 address, u64 bytes,
                         std::shared_ptr<payload> to) {
  return call_on(
      p, name, {address, bytes, false},
      [&p, address, to = std::move(to)](const machine::allocation&, std::span<std::byte> contents) {
        to->bytes.assign(contents.begin(), contents.end());
        const pitched start{std::bit_cast<const void*>(address)};
        if (!find_unwritten(p, start, {contents.size()}, nullptr)) return;
        to->unwritten.resize(contents.size());
        find_unwritten(p, start, {contents.size()}, to->unwritten.data());
      });
}

memory_call write_payload(platform& p, const std::string& name, u64 address, u64 bytes,
                          std::shared_ptr<payload> from) {
  return call_on(
      p, name, {address, bytes, true},
      [&p, address, from = std::move(from)](const machine::allocation& owner, std::span<std::byte> contents) {
        if (from->bytes.empty()) return;
        analysis::unwritten_memory* marks =
            p.engine.checks && !owner.is_host_visible() && p.memory.find(address) != nullptr
                ? &p.engine.checks->unwritten()
                : nullptr;
        if (marks != nullptr) marks->before_transfer(address, contents.size());
        std::ranges::copy(from->bytes, contents.begin());
        if (marks == nullptr) return;
        if (from->unwritten.empty()) return marks->after_transfer(address, contents, 0);
        plant_unwritten({std::bit_cast<const void*>(address)}, {contents.size()}, contents.data(),
                        from->unwritten.data());
        marks->forget_written(address, contents.size());
      });
}

void append(payload& to, const payload& from, std::size_t offset, std::size_t bytes) {
  if (!from.unwritten.empty()) {
    to.unwritten.resize(to.bytes.size());
    std::ranges::copy(std::span(from.unwritten).subspan(offset, bytes), std::back_inserter(to.unwritten));
  }
  const std::span some = std::span(from.bytes).subspan(offset, bytes);
  to.bytes.insert(to.bytes.end(), some.begin(), some.end());
  if (!to.unwritten.empty()) to.unwritten.resize(to.bytes.size());
}

}  // namespace checker::device
