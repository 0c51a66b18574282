#include "machine/memory/pool_pieces.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

constexpr std::size_t frees_kept = 4096;

/// The first that ends after the address.
template <class Pieces>
auto first_reaching(Pieces& pieces, u64 address) {
  const auto after = pieces.upper_bound(address);
  return after != pieces.begin() && std::prev(after)->second->end() > address ? std::prev(after) : after;
}

bool is_in_view(const pool_piece& piece, const pool_view& view) {
  return piece.allocated_at <= view.time && view.time < piece.freed_at;
}

const pool_piece* freed_since_capture(u64 address, const pool_view& view) {
  for (const piece_ptr& each : view.captured) {
    if (each->holds(address, 1) && each->freed_at <= view.time) return each.get();
  }
  return nullptr;
}

}  // namespace

void pool_pieces::add(piece_ptr fresh) {
  for (auto next = first_reaching(allocated_, fresh->address);
       next != allocated_.end() && next->first < fresh->end();)
    free((next++)->first, fresh->allocated_from);
  fresh->allocated_at = ++now_;
  allocated_[fresh->address] = std::move(fresh);
}

void pool_pieces::add_for_graph(piece_ptr fresh) {
  fresh->keeps_contents = true;
  for (auto next = first_reaching(of_graphs_, fresh->address);
       next != of_graphs_.end() && next->first < fresh->end();) {
    const u64 end = std::max(fresh->end(), next->second->end());
    fresh->address = std::min(fresh->address, next->first);
    fresh->size = end - fresh->address;
    next = of_graphs_.erase(next);
  }
  of_graphs_[fresh->address] = std::move(fresh);
}

void pool_pieces::free(u64 address, std::vector<std::uintptr_t> from) {
  auto ending = allocated_.extract(address);
  if (!ending) return;
  ending.mapped()->freed_at = ++now_;
  ending.mapped()->freed_from = std::move(from);
  freed_.push_back(std::move(ending.mapped()));
}

void pool_pieces::forget_old_frees() {
  while (freed_.size() > frees_kept) freed_.pop_front();
}

piece_ptr pool_pieces::holder_in(const piece_map& pieces, u64 address) {
  const auto found = first_reaching(pieces, address);
  return found != pieces.end() && found->first <= address ? found->second : nullptr;
}

piece_ptr pool_pieces::find(u64 address, const pool_view& view) const {
  if (freed_since_capture(address, view) != nullptr) return nullptr;
  piece_ptr later = holder_in(allocated_, address);
  if (later && is_in_view(*later, view)) return later;
  const auto first_after_view = std::ranges::partition_point(
      freed_, [&](const piece_ptr& each) { return each->freed_at <= view.time; });
  for (const piece_ptr& each : std::ranges::subrange(first_after_view, freed_.end())) {
    if (each->holds(address, 1) && is_in_view(*each, view)) return each;
    if (each->holds(address, 1) && !later) later = each;
  }
  if (piece_ptr graphs = holder_in(of_graphs_, address)) return graphs;
  return view.sees_later ? later : nullptr;
}

const pool_piece* pool_pieces::nearest(u64 address, const pool_view& view) const {
  const pool_piece* best = nullptr;
  const auto distance = [&](const pool_piece& each) {
    return address >= each.address ? address - std::min(address, each.end()) : each.address - address;
  };
  const auto consider = [&](const pool_piece& each) {
    if (is_in_view(each, view) && (best == nullptr || distance(each) < distance(*best))) best = &each;
  };
  for (const piece_map* pieces : {&allocated_, &of_graphs_}) {
    for (const auto& [start, each] : *pieces) consider(*each);
  }
  for (const piece_ptr& each : freed_) consider(*each);
  return best;
}

stray_access pool_pieces::explain(u64 address, u64 bytes, bool writes, const pool_view& view) const {
  if (const pool_piece* freed = freed_since_capture(address, view))
    return {address, bytes, writes, freed, true};
  // An access that runs off a piece's end lands on what was freed earlier, but is no use of that.
  const pool_piece* near = nearest(address, view);
  const bool runs_off = near != nullptr && address >= near->address && address < near->end() + pool_gap_bytes;
  const auto last_holder = std::find_if(freed_.rbegin(), freed_.rend(), [&](const piece_ptr& each) {
    return each->freed_at <= view.time && each->holds(address, 1);
  });
  if (runs_off || last_holder == freed_.rend()) return {address, bytes, writes, near, false};
  return {address, bytes, writes, last_holder->get(), true};
}

void pool_pieces::prepare(pool_piece& piece, allocation& pool) const {
  // A peer may have written a piece of shared memory before its owner first uses it.
  if (piece.keeps_contents || pool.is_shared() || pool.kind() != memory_kind::device ||
      !pool.holds(piece.address, piece.size))
    return;
  std::call_once(piece.first_use, [&] {
    pool.make_unwritten(piece.address, piece.size);
    on_unwritten(piece.address, piece.size);
  });
}

}  // namespace checker::machine
