#include "device/pool_allocators.hpp"

#include <cstring>

#include <fmt/core.h>

#include "analysis/rules/pool_rules.hpp"
#include "ptx/errors.hpp"

namespace checker::device {
namespace {

using machine::u64;

void report_stray(platform& p, const std::string& call_name, const machine::stray_access& stray) {
  const analysis::wording text = analysis::explain(stray);
  report::site call;
  call.instruction = call_name;
  call.action = text.first_action;
  call.lines = host::lines_of(host::capture_stack());
  p.engine.record({std::string(analysis::kind_of(stray)), text.summary, {call}, text.remedy});
}

}  // namespace

void add_piece(platform& p, u64 address, u64 bytes, std::string name, bool is_captured, bool keeps_contents) {
  if (!p.engine.checks || bytes == 0) return;
  machine::allocation* pool = p.memory.find(address);
  if (pool == nullptr || !pool->holds(address, bytes)) {
    throw refusal(
        fmt::format("a pool hands out {} of {} bytes at {:#x}, which is not inside one allocation of CUDA's",
                    name, bytes, address));
  }
  pool->make_pool();
  auto piece = std::make_shared<machine::pool_piece>();
  piece->address = address;
  piece->size = bytes;
  piece->name = std::move(name);
  piece->allocated_from = host::capture_stack();
  piece->keeps_contents = keeps_contents;
  machine::pool_pieces& pieces = p.engine.world.pieces;
  is_captured ? pieces.add_for_graph(std::move(piece)) : pieces.add(std::move(piece));
}

void free_piece(platform& p, u64 address) {
  if (!p.engine.checks) return;
  p.ipc.before_free_in_pool(address);
  if (p.engine.work.pending() == 0) p.engine.world.pieces.forget_old_frees();
  p.engine.world.pieces.free(address, host::capture_stack());
}

machine::pool_view view_for(platform& p, const stream& on, const machine::program& kernel,
                            std::span<const std::byte> parameters) {
  const machine::pool_pieces& pieces = p.engine.world.pieces;
  const machine::pool_view present{pieces.now()};
  machine::pool_view view{pieces.now(), kernel.polls_global_memory};
  for (std::size_t at = 0; on.capturing && at + sizeof(u64) <= parameters.size(); at += sizeof(u64)) {
    u64 pointer = 0;
    std::memcpy(&pointer, &parameters[at], sizeof pointer);
    if (machine::piece_ptr target = pieces.find(pointer, present)) view.captured.push_back(std::move(target));
  }
  return view;
}

void hold_to_pieces(platform& p, memory_call& call, u64 time) {
  const machine::pool_pieces& pieces = p.engine.world.pieces;
  const machine::pool_view present{call.pool_time = time};
  std::map<machine::piece_ptr, std::shared_ptr<machine::allocation>> used;
  bool has_strayed = false;
  for (const analysis::host_range& each : call.ranges) {
    machine::allocation* pool = p.memory.find(each.address);
    if (pool == nullptr || !pool->is_pool()) continue;
    const machine::piece_ptr piece = pieces.find(each.address, present);
    if (piece && used.try_emplace(piece, pool->shared_from_this()).second)
      call.pieces.emplace_back(piece, each);
    if ((!piece || !piece->holds(each.address, each.bytes)) && !std::exchange(has_strayed, true))
      report_stray(p, call.name, pieces.explain(each.address, each.bytes, each.writes, present));
  }
  if (used.empty()) return;
  call.run = [&pieces, used = std::move(used), run = std::move(call.run)] {
    for (const auto& [piece, pool] : used) pieces.prepare(*piece, *pool);
    run();
  };
}

void hold_replay_to_pieces(platform& p, const memory_call& call) {
  for (const auto& [piece, range] : call.pieces) {
    if (piece->freed_at != machine::pool_piece::never)
      report_stray(p, call.name, {range.address, range.bytes, range.writes, piece.get(), true});
  }
}

}  // namespace checker::device
