#include "machine/tensor/tensor_memory.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "report/kinds.hpp"

namespace checker::machine {
namespace {

constexpr int least_tensor_columns = 32;

/// On a GPU, the block that comes second to an SM gets other columns than the first. A kernel that takes its address to be 0 then goes wrong.
bool allocates_from_top(const block& b) {
  const launch& l = b.launch;
  const device_model& model = l.world.model;
  const auto footprint = model.footprint_of(
      l.block.volume(), l.program.static_shared_bytes + l.dynamic_shared_bytes, l.registers_per_thread);
  const extent& at = b.cluster.index;
  return model.blocks_per_sm(footprint) > 1 && (at[0] + at[1] + at[2]) % 2 != 0;
}

std::string action_of(const tensor_memory::request& what) {
  return fmt::format("{} {} columns", what.frees ? "frees" : "allocates", what.columns);
}

}  // namespace

void misuse_tensor_memory(const warp& w, int lane, std::string summary, std::string remedy) {
  raise_fault(w, lane, std::string(report::kind::tensor_memory_misuse), "runs it", std::move(summary),
              std::move(remedy));
}

tensor_memory& tensor_memory_of(block& b) {
  if (!b.tensor_memory) b.tensor_memory = std::make_shared<tensor_memory>(b);
  return *b.tensor_memory;
}

std::vector<block*> blocks_of_group(warp& w, int lane, bool is_pair) {
  if (!is_pair) return {&w.block};
  std::deque<block>& all = w.block.cluster.blocks;
  const std::size_t even = w.block.rank & ~1;
  if (all.size() % 2 != 0) {
    misuse_tensor_memory(
        w, lane, fmt::format("cta_group::2 needs pairs of blocks, but the cluster has {}", all.size()),
        "launch clusters of an even number of blocks");
  }
  if (all[w.block.rank ^ 1].live_warps == 0) {
    raise_fault(w, lane, std::string(report::kind::absent_block), "works on the pair",
                fmt::format("an instruction with cta_group::2 needs the block of rank {}, which has exited",
                            w.block.rank ^ 1),
                "let both blocks of a pair stay until they have freed their tensor memory together");
  }
  return {&all[even], &all[even + 1]};
}

tensor_memory::tensor_memory(block& owner) : block_(owner), words_(tensor_word(tensor_lanes, 0)) {
  fill_with_garbage(std::as_writable_bytes(std::span(words_)));
}

bool tensor_memory::is_allocated(int column, int count) const {
  int found = 0;
  for (const auto& [first, each] : held_)
    found += std::max(0, std::min(first + each.count, column + count) - std::max(first, column));
  return found == count;
}

std::optional<int> tensor_memory::find_room(int count) const {
  const bool from_top = allocates_from_top(block_);
  for (int offset = 0; offset < tensor_columns; offset += count) {
    const int column = from_top ? tensor_columns - count - offset : offset;
    const auto is_in_the_way = [&](const auto& each) {
      return each.first < column + count && column < each.first + each.second.count;
    };
    if (std::ranges::none_of(held_, is_in_the_way)) return column;
  }
  return std::nullopt;
}

std::string tensor_memory::describe_allocations() const {
  std::vector<std::string> ranges;
  ranges.reserve(held_.size());
  for (const auto& [first, each] : held_)
    ranges.push_back(fmt::format("{} to {}", first, first + each.count - 1));
  return ranges.empty() ? "no columns" : fmt::format("columns {}", fmt::join(ranges, " and "));
}

void tensor_memory::expect_allocated(const warp& w, int lane, const tensor_region& region,
                                     std::string_view operand) const {
  if (is_allocated(region.column, region.columns)) return;
  raise_fault(
      w, lane, std::string(report::kind::out_of_bounds), region.writes ? "writes it" : "reads it",
      fmt::format("{} is in {} of tensor memory, but the block of rank {} holds {}", operand,
                  name_of_columns(region.column, region.end()), block_.rank, describe_allocations()),
      "count from the address that tcgen05.alloc gave, allocate enough columns, and free them only after "
      "their last use");
}

void tensor_memory::expect_allocation_at(const request& what) const {
  const tensor_address at(what.address);
  if (at.lane == 0 && held_.contains(at.column) && is_allocated(at.column, static_cast<int>(what.columns)))
    return;
  misuse_tensor_memory(
      *what.by, 0,
      fmt::format("a warp frees {} columns of tensor memory at {:#x}, but its block holds {}", what.columns,
                  what.address, describe_allocations()),
      "let one warp free each allocation once, with the address and the size that it was given");
}

void tensor_memory::ask(const request& what) {
  warp& w = *what.by;
  if (what.columns < least_tensor_columns || what.columns > tensor_columns ||
      !std::has_single_bit(what.columns)) {
    misuse_tensor_memory(w, 0, fmt::format("a warp {} of tensor memory", action_of(what)),
                         "ask for 32, 64, 128, 256 or 512 columns");
  }
  blocks_of_group(w, 0, what.is_for_pair);
  waiting_.push_back(what);
  w.keep_waiting(all_lanes, wait_reason::tensor_memory);
  ++w.activity.changes;
  while (grant_one()) {
  }
}

bool tensor_memory::grant_one() {
  for (std::size_t place = 0; place < waiting_.size(); ++place) {
    const request own = waiting_[place];
    if (own.frees) expect_allocation_at(own);
    const std::optional<int> column =
        own.frees ? tensor_address(own.address).column : find_room(static_cast<int>(own.columns));
    if (!column) continue;
    if (own.is_for_pair) {
      tensor_memory& peer = tensor_memory_of(block_.cluster.blocks[block_.rank ^ 1]);
      const auto other = std::ranges::find(peer.waiting_, own.frees, &request::frees);
      if (other == peer.waiting_.end()) continue;
      if (other->columns != own.columns || (own.frees && other->address != own.address)) {
        throw fault({std::string(report::kind::tensor_memory_misuse),
                     "the two blocks of a pair name different columns of tensor memory",
                     {other->by->site(0, action_of(*other)), own.by->site(0, action_of(own))},
                     "let one warp of each block make the same call",
                     true});
      }
      peer.grant(other - peer.waiting_.begin(), *column);
    }
    grant(place, *column);
    return true;
  }
  return false;
}

void tensor_memory::grant(std::size_t place, int column) {
  const request what = waiting_[place];
  waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(place));
  warp& w = *what.by;
  const auto count = static_cast<int>(what.columns);
  if (what.frees) {
    release(column, count);
  } else {
    held_.emplace(column, held_columns{count, w.site(0, action_of(what))});
    per_lane<std::byte*> result{};
    locate_at(
        w, lane_bit(0), ptx::state_space::shared, {what.address},
        {.kind = access_kind::store, .bytes = sizeof column, .element_bytes = sizeof column, .by_warp = true},
        result);
    std::memcpy(result[0], &column, sizeof column);
  }
  if (w.world.events != nullptr) {
    w.world.events->tensor_memory_changed(
        w, {{tensor_lane_set().set(), column, count, true}, what.frees, what.is_for_pair, what.address});
  }
  w.resume(all_lanes);
}

void tensor_memory::release(int column, int count) {
  for (const int end = column + count; column < end;) {
    held_columns freed = std::move(held_.extract(column).mapped());
    column += freed.count;
    if (column > end) held_.emplace(end, held_columns{column - end, std::move(freed.allocated_at)});
  }
}

void tensor_memory::on_exit(const warp& w, int lane) const {
  if (held_.empty()) return;
  throw fault(
      {std::string(report::kind::tensor_memory_misuse),
       fmt::format("the block of rank {} exits while it holds {} of tensor memory", block_.rank,
                   describe_allocations()),
       {held_.begin()->second.allocated_at, w.site(lane, "exits last")},
       "run tcgen05.dealloc on every path; both blocks of a pair must do so, even one that has no work",
       true});
}

std::string tensor_memory::describe_wait(const warp& w) const {
  const request& own = *std::ranges::find(waiting_, &w, &request::by);
  if (!own.frees && !find_room(static_cast<int>(own.columns))) {
    return fmt::format("waits for {} columns of tensor memory, while its block holds {}", own.columns,
                       describe_allocations());
  }
  return fmt::format(
      "waits for the other block of its pair to run tcgen05.{}{}", own.frees ? "dealloc" : "alloc",
      block_.cluster.blocks[block_.rank ^ 1].live_warps == 0 ? ", but that block has exited" : "");
}

}  // namespace checker::machine
