#include "machine/code/unset_registers.hpp"

#include <utility>

namespace checker::machine {
namespace {

/// The basic blocks that surely write a row, and those that read it before they do.
struct row_uses {
  std::vector<u32> writers;
  std::vector<u32> early_readers;

  static bool ends_with(const std::vector<u32>& list, u32 block) {
    return !list.empty() && list.back() == block;
  }
  void read_in(u32 block) {
    if (!ends_with(writers, block) && !ends_with(early_readers, block)) early_readers.push_back(block);
  }
  void written_in(u32 block) {
    if (!ends_with(writers, block)) writers.push_back(block);
  }
};

std::vector<row_uses> find_uses(const routine& function) {
  const flow_graph& flow = *function.flow;
  std::vector<row_uses> all(function.register_count);
  // Predicates are left out, since every warp starts with fresh ones. A call sets the frame pointer.
  const auto of = [&](u32 name) {
    const u32 row = name - function.first_register;
    return row < all.size() && name != name_of(function.frame_pointer) ? &all[row] : nullptr;
  };
  for (u32 at = 0; at < flow.code.size(); ++at) {
    flow.code[at].for_each_read([&](u32 name) {
      if (row_uses* uses = of(name)) uses->read_in(flow.block_of(at));
    });
    flow.code[at].for_each_write([&](u32 name) {
      if (row_uses* uses = of(name); uses != nullptr && !flow.code[at].is_guarded())
        uses->written_in(flow.block_of(at));
    });
  }
  return all;
}

}  // namespace

std::vector<reg> rows_read_unset(const routine& function) {
  std::vector<row_uses> all = find_uses(function);
  std::vector<reg> rows;
  // For each block, the last row whose search is not to go through it.
  std::vector<u32> closed_for(function.flow->block_count(), ~u32{0});
  for (u32 row = 0; row < all.size(); ++row) {
    for (const u32 block : all[row].writers) closed_for[block] = row;
    std::vector<u32>& pending = all[row].early_readers;
    bool reaches_entry = false;
    while (!pending.empty() && !reaches_entry) {
      const u32 block = pending.back();
      pending.pop_back();
      reaches_entry = block == 0;
      for (const u32 before : function.flow->predecessors_of(block)) {
        if (std::exchange(closed_for[before], row) != row) pending.push_back(before);
      }
    }
    if (reaches_entry) rows.push_back({function.first_register + row});
  }
  return rows;
}

}  // namespace checker::machine
