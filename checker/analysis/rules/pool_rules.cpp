#include "analysis/rules/pool_rules.hpp"

#include <fmt/core.h>

#include "host/call_stack.hpp"

namespace checker::analysis {
namespace {

/// The innermost line of C++ is the pool's own, and the same for every piece.
std::string line_in(const host::call_stack& stack) {
  const std::vector<report::source_line> lines = host::lines_of(
      stack,
      [is_pools = true](const report::source_line&) mutable { return std::exchange(is_pools, false); });
  return lines.empty() ? host::offset_of(stack) : fmt::format("{}:{}", lines[0].file, lines[0].line);
}

std::string place_of_stray(const machine::stray_access& stray) {
  const machine::pool_piece* piece = stray.piece;
  if (piece == nullptr) return fmt::format("at {:#x}, in a pool that has no piece allocated", stray.address);
  const std::string what = describe_piece(*piece);
  if (stray.is_freed)
    return fmt::format("at offset {} of {} and freed at {}", stray.address - piece->address, what,
                       line_in(piece->freed_from));
  if (stray.address < piece->address)
    return fmt::format("{} bytes before the start of {}", piece->address - stray.address, what);
  if (stray.address >= piece->end())
    return fmt::format("{} bytes past the end of {}", stray.address - piece->end(), what);
  return fmt::format("that runs {} bytes past the end of {}", stray.address + stray.bytes - piece->end(),
                     what);
}

}  // namespace

std::string describe_piece(const machine::pool_piece& piece) {
  return fmt::format("{} of {} bytes, allocated at {}", piece.name, piece.size,
                     line_in(piece.allocated_from));
}

std::optional<std::string> describe_reuse(const machine::pool_pieces& pieces, const task& one,
                                          const task& other, u64 address) {
  const auto [first_time, second_time] = std::minmax(one.pool_time, other.pool_time);
  const machine::piece_ptr first = pieces.find(address, {first_time}),
                           second = pieces.find(address, {second_time});
  if (!first || !second || first == second || first->freed_at == machine::pool_piece::never)
    return std::nullopt;
  return fmt::format(
      "the memory was freed and reused while another stream still had work on it. It was {} and freed at {}, "
      "and is now {}",
      describe_piece(*first), line_in(first->freed_from), describe_piece(*second));
}

std::string_view kind_of(const machine::stray_access& stray) {
  return stray.is_freed ? report::kind::use_after_free : report::kind::out_of_bounds;
}

wording explain(const machine::stray_access& stray) {
  return {fmt::format("a {} of {} bytes, {}", stray.writes ? "write" : "read", stray.bytes,
                      place_of_stray(stray)),
          stray.is_freed
              ? "keep it allocated until the last work that uses it has been launched, and for as long as a "
                "graph that uses it is replayed"
              : "check the index against the size, or mask the access",
          fmt::format("{} {} bytes", stray.writes ? "writes" : "reads", stray.bytes)};
}

}  // namespace checker::analysis
