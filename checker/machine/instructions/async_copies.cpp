// The instructions that start asynchronous copies, and those that wait for them.
#include "machine/instructions/async_copies.hpp"

#include <cstring>

#include <fmt/core.h>

#include "machine/instructions/access.hpp"
#include "machine/instructions/combiner.hpp"
#include "machine/instructions/mbarriers.hpp"
#include "machine/mbarrier.hpp"

namespace checker::machine {
namespace {

using ptx::state_space;

constexpr u32 bulk_unit = 16;
constexpr std::string_view on_mbarrier = "mbarrier::complete_tx::bytes";

u32 value_of(warp& w, reg row, int lane) { return static_cast<u32>(w.values(row)[lane]); }

/// Checks both ranges, and tells the observer.
pending_copy begin_copy(warp& w, const copy_event& what, state_space to, state_space from, u32 source_bytes,
                        u32 alignment) {
  pending_copy copy{what, locate_range(w, what.lane, to, what.destination, what.bytes, alignment, true),
                    locate_range(w, what.lane, from, what.source, source_bytes, alignment, false),
                    source_bytes};
  if (w.context.events != nullptr) w.context.events->copy_issued(what);
  return copy;
}

void complete_on(warp& w, pending_copy copy, const address_operand& barrier, u64 address) {
  std::byte* memory = locate_mbarrier(w, copy.what.lane, barrier, address);
  w.block.cluster.jobs[address].emplace_back(
      [memory, copy = std::make_shared<pending_copy>(std::move(copy))] {
        copy->land();
        mbarrier::settle_at(memory, 0, copy->what.bytes);
      });
}

decltype(pending_copy::reduce) take_reduction(decoder& d, ptx::type type, bool in_global) {
  return [in_global, combine = take_combiner(d, type), step = type.bytes()](
             std::byte* to, const std::byte* from, u32 bytes) {
    for (u32 offset = 0; offset < bytes; offset += step) {
      u64 operand = 0;
      std::memcpy(&operand, from + offset, step);
      update_atomically(to + offset, step, [&](u64 old) { return combine(old, operand, in_global); });
    }
  };
}

action small_copy(decoder& d) {
  const std::size_t operands = d.operand_count() - (d.has("L2::cache_hint") ? 1 : 0);
  skip_cache_hints(d);
  const address_operand to = d.address(0, d.take_space());
  const address_operand from = d.address(1, d.take_space());
  const auto bytes = static_cast<u32>(d.immediate(2));
  d.require(bytes == 4 || bytes == 8 || bytes == 16);
  const bool may_ignore = operands > 3 && d.is_predicate(d.operand(3));
  const predicate ignores = may_ignore ? d.predicate_input(3) : predicate{true_predicate.index, all_lanes};
  const reg wanted = operands > 3 && !may_ignore ? d.input(3) : d.linker.literal(bytes);
  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u32 source_bytes = has_lane(w.test(ignores), lane) ? 0 : value_of(w, wanted, lane);
      if (source_bytes > bytes) {
        raise_fault(w, lane, "copy-misuse", "starts a copy",
                    fmt::format("a copy of {} bytes is told to read {}", bytes, source_bytes),
                    "limit the source size to the size of the copy");
      }
      const copy_event what{&w, lane, to.generic(w, lane), from.generic(w, lane), bytes, false};
      w.copies(lane).plain.issue(begin_copy(w, what, to.space, from.space, source_bytes, bytes));
    });
  };
}

u32 bulk_size(warp& w, reg size, int lane) {
  const u32 bytes = value_of(w, size, lane);
  if (bytes % bulk_unit != 0) {
    raise_fault(w, lane, "copy-misuse", "starts a bulk copy",
                fmt::format("a bulk copy of {} bytes; the size must be a multiple of {}", bytes, bulk_unit),
                "pad the buffers and round the size up, or copy the tail another way");
  }
  return bytes;
}

u64 in_block(u64 shared_address, int rank) {
  return window::shared + (static_cast<u64>(rank) << shared_offset_bits) +
         (shared_address & low_bits(shared_offset_bits));
}

action bulk_copy(decoder& d, bool reduces) {
  skip_cache_hints(d);
  const address_operand to = d.address(0, d.take_space());
  const address_operand from = d.address(1, d.take_space());
  const auto reduce = reduces ? take_reduction(d, d.take_type(), to.space == state_space::global) : nullptr;
  const auto begin = [=, size = d.input(2)](warp& w, int lane, u64 destination) {
    const u32 bytes = bulk_size(w, size, lane);
    pending_copy copy = begin_copy(w, {&w, lane, destination, from.generic(w, lane), bytes, true}, to.space,
                                   from.space, bytes, bulk_unit);
    copy.reduce = reduce;
    return copy;
  };
  if (d.take("bulk_group")) {
    return [=](warp& w, lane_mask lanes) {
      for_each_lane(lanes, [&](int lane) { w.copies(lane).bulk.issue(begin(w, lane, to.generic(w, lane))); });
    };
  }

  d.require(d.take(on_mbarrier));
  const address_operand barrier = d.address(3, to.space);
  const std::optional<reg> targets = d.take("multicast::cluster") ? std::optional(d.input(4)) : std::nullopt;
  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      if (!targets)
        return complete_on(w, begin(w, lane, to.generic(w, lane)), barrier, barrier.generic(w, lane));
      for_each_lane(static_cast<u16>(value_of(w, *targets, lane)), [&](int rank) {
        complete_on(w, begin(w, lane, in_block(to.generic(w, lane), rank)), barrier,
                    in_block(barrier.generic(w, lane), rank));
      });
    });
  };
}

action arrive_when_copied(decoder& d) {
  d.require(d.take("arrive"));
  d.take_type();
  return [counted = d.take("noinc"), where = d.address(0, d.take_space())](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u64 address = where.generic(w, lane);
      std::byte* memory = locate_mbarrier(w, lane, where, address);
      if (!counted) mbarrier::settle_at(memory, -1, 0);
      w.block.cluster.jobs[address].emplace_back([&w, lane, memory, issued = w.copies(lane).plain.issued()] {
        w.copies(lane).plain.land_first(issued);
        mbarrier::settle_at(memory, 1, 0);
        ++w.context.changes;
      });
    });
  };
}

template <class Operate>
action on_queue(bool bulk, Operate operate) {
  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) { operate(bulk ? w.copies(lane).bulk : w.copies(lane).plain); });
  };
}

action any_form(decoder& d) {
  d.require(d.take("async"));
  const bool bulk = d.take("bulk");
  if (d.take("commit_group")) return on_queue(bulk, [](copy_queue& queue) { queue.commit(); });
  if (d.take("wait_group")) {
    return on_queue(bulk, [reads = d.take("read"), kept = d.immediate(0)](copy_queue& queue) {
      reads ? queue.wait_for_reads(kept) : queue.wait(kept);
    });
  }
  if (d.take("wait_all")) {
    return on_queue(bulk, [](copy_queue& queue) {
      queue.commit();
      queue.wait(0);
    });
  }
  if (d.take("prefetch")) {
    skip_cache_hints(d);
    d.take_space();
    return no_effect();
  }
  if (d.take("mbarrier")) return arrive_when_copied(d);
  return bulk ? bulk_copy(d, d.take("reduce")) : small_copy(d);
}

/// A copy whose source is registers.
action from_registers(decoder& d, bool reduces) {
  d.require(d.take(on_mbarrier));
  d.take_ordering({});
  const ptx::type type = d.take_type();
  const value_rows values = take_values(d, 1, type, d.take_vector_length(), false);
  const state_space space = d.take_space();
  const auto reduce = reduces ? take_reduction(d, type, false) : nullptr;
  return [=, to = d.address(0, space), barrier = d.address(2, space)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto bytes = static_cast<u32>(values.rows.size() * values.bytes);
      pending_copy copy = begin_copy(w, {&w, lane, to.generic(w, lane), 0, bytes, false},
                                     state_space::cluster_shared, space, 0, bytes);
      copy.staged.resize(bytes);
      for (std::size_t i = 0; i < values.rows.size(); ++i) {
        std::memcpy(&copy.staged[i * values.bytes], &w.values(values.rows[i])[lane], values.bytes);
      }
      copy.source.data = copy.staged.data();
      copy.source_bytes = bytes;
      copy.reduce = reduce;
      complete_on(w, std::move(copy), barrier, barrier.generic(w, lane));
    });
  };
}

constexpr family families[] = {{"cp", any_form}};

}  // namespace

action store_async(decoder& d) { return from_registers(d, false); }
action reduce_async(decoder& d) { return from_registers(d, true); }

family_list copy_families() { return families; }

}  // namespace checker::machine
