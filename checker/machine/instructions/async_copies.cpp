// The instructions that start asynchronous copies, and those that wait for them.
#include "machine/instructions/async_copies.hpp"

#include <cstring>

#include <fmt/core.h>

#include "machine/instructions/access.hpp"
#include "machine/instructions/combiner.hpp"
#include "machine/instructions/mbarriers.hpp"
#include "machine/instructions/partial_copies.hpp"
#include "machine/instructions/tensor_copies.hpp"

namespace checker::machine {
namespace {

using ptx::state_space;

constexpr std::string_view on_mbarrier = "mbarrier::complete_tx::bytes";

u32 value_of(warp& w, reg row, int lane) { return static_cast<u32>(w.values(row)[lane]); }

/// Checks both ranges, and tells the observer.
pending_copy begin_copy(warp& w, const copy_event& what, state_space to, state_space from, u32 alignment) {
  pending_copy copy{what, locate_range(w, what.lane, to, what.destination, what.bytes, alignment, true),
                    locate_range(w, what.lane, from, what.source, what.source_bytes, alignment, false)};
  cluster& own = w.block.cluster;
  for (allocation* used : {copy.destination.owner, copy.source.owner}) own.pin(used);
  if (what.element_bytes != 0 && copy.destination.owner != nullptr) own.reduces_to_global = true;
  if (w.world.events != nullptr) w.world.events->copy_issued(what);
  return copy;
}

/// Checks a barrier's address, and returns it.
u64 checked(warp& w, int lane, const address_operand& barrier, u64 generic) {
  locate_mbarrier(w, lane, barrier, generic);
  return generic;
}

void complete_on_barrier(warp& w, pending_copy copy) {
  const u64 address = copy.what.barrier;
  w.block.cluster.jobs[address].emplace_back(
      [&w, address, copy = std::make_shared<pending_copy>(std::move(copy))] {
        copy->land();
        settle_mbarrier(w.block.cluster, address, 0, copy->what.bytes);
      });
}

reduction elementwise(const combiner& combine, int step, bool in_global) {
  return [=](std::byte* to, const std::byte* from, u32 bytes) {
    for (u32 offset = 0; offset < bytes; offset += step) {
      u64 operand = 0;
      std::memcpy(&operand, from + offset, step);
      update_atomically(to + offset, step, [&](u64 old) { return combine(old, operand, in_global); });
    }
  };
}

reduction take_reduction(decoder& d, ptx::type type, bool in_global) {
  return elementwise(take_combiner(d, type), type.bytes(), in_global);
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
      const copy_event what{&w, lane, to.generic(w, lane), from.generic(w, lane), bytes, source_bytes, false};
      w.copies(lane).plain.issue(begin_copy(w, what, to.space, from.space, bytes));
    });
  };
}

void expect_target(warp& w, int lane, bool holds, const char* problem) {
  if (holds) return;
  raise_fault(w, lane, "copy-misuse", "starts a copy", problem,
              "send to another block of the cluster, on a barrier in that block; within a block, use "
              "ordinary stores");
}

constexpr const char* barrier_elsewhere = "the barrier of a copy is not in the block that it writes to";

action bulk_copy(decoder& d, bool reduces) {
  skip_cache_hints(d);
  d.take("weak");
  if (d.has("relaxed")) d.unsupported("bulk copies with an order and a scope of their own are not simulated");
  if (d.take("ignore_oob")) return clipped_load(d);
  if (d.take("cp_mask")) return masked_store(d);
  const address_operand to = d.address(0, d.take_space());
  const address_operand from = d.address(1, d.take_space());
  const ptx::type type = reduces ? d.take_type() : ptx::type{};
  const auto reduce = reduces ? take_reduction(d, type, to.space == state_space::global) : nullptr;
  if (reduces) d.communicates_through(to);
  const auto begin = [=, size = d.input(2)](warp& w, int lane, u64 destination, u64 barrier) {
    const u32 bytes = bulk_size(w, size, lane);
    if (to.space != state_space::global && from.space != state_space::global)
      expect_target(w, lane, rank_of(destination) != static_cast<u32>(w.block.rank),
                    "a bulk copy from shared memory goes to its own block");
    const copy_event what{&w,    lane, destination, from.generic(w, lane), bytes,
                          bytes, true, barrier,     type.bytes()};
    pending_copy copy = begin_copy(w, what, to.space, from.space, bulk_unit);
    copy.reduce = reduce;
    return copy;
  };
  if (d.take("bulk_group")) {
    return [=](warp& w, lane_mask lanes) {
      for_each_lane(lanes,
                    [&](int lane) { w.copies(lane).bulk.issue(begin(w, lane, to.generic(w, lane), 0)); });
    };
  }

  return to_blocks(d, to, 3, 4, begin);
}

action bulk_prefetch(decoder& d) {
  skip_cache_hints(d);
  return [from = d.address(0, d.take_space()), size = d.input(1)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      bulk_size(w, size, lane);
      if (from.generic(w, lane) % bulk_unit == 0) return;
      raise_fault(w, lane, "misaligned", "starts a prefetch",
                  fmt::format("a bulk prefetch at {:#x}; the address must be a multiple of {}",
                              from.generic(w, lane), bulk_unit),
                  "round the address up, and the size down");
    });
  };
}

action arrive_when_copied(decoder& d) {
  d.require(d.take("arrive"));
  d.take_type();
  return [counted = d.take("noinc"), where = d.address(0, d.take_space())](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u64 address = where.generic(w, lane);
      announce_mbarrier(w, lane_bit(lane), where, address,
                        {mbarrier_action::arrive_when_copied, {}, counted ? 1 : 0});
      if (!counted) settle_mbarrier(w.block.cluster, address, -1, 0);
      w.block.cluster.jobs[address].emplace_back([&w, lane, address, issued = w.copies(lane).plain.issued()] {
        w.copies(lane).plain.land_first(issued);
        settle_mbarrier(w.block.cluster, address, 1, 0);
      });
    });
  };
}

action on_queue(sync_kind kind, bool bulk, u64 kept = 0) {
  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      copy_queue& queue = bulk ? w.copies(lane).bulk : w.copies(lane).plain;
      kind == sync_kind::group_commit           ? queue.commit()
      : kind == sync_kind::group_wait_for_reads ? queue.wait_for_reads(kept)
                                                : queue.wait(kept);
    });
    w.announce(lanes,
               {kind, static_cast<u64>(bulk ? async_kind::bulk_copy : async_kind::small_copy), {}, kept});
  };
}

action any_copy(decoder& d) {
  d.require(d.take("async"));
  const bool bulk = d.take("bulk");
  if (bulk) d.linker.result.uses_async_proxy = true;
  if (bulk && d.take("tensor")) return tensor_copy(d);
  if (d.take("commit_group")) return on_queue(sync_kind::group_commit, bulk);
  if (d.take("wait_group")) {
    const sync_kind kind = d.take("read")                          ? sync_kind::group_wait_for_reads
                           : d.take("sync_restrict::proxy::async") ? sync_kind::group_wait_for_async_proxy
                                                                   : sync_kind::group_wait;
    return on_queue(kind, bulk, d.immediate(0));
  }
  if (d.take("wait_all")) {
    return [commit = on_queue(sync_kind::group_commit, bulk), wait = on_queue(sync_kind::group_wait, bulk)](
               warp& w, lane_mask lanes) {
      commit(w, lanes);
      wait(w, lanes);
    };
  }
  if (d.take("prefetch")) return bulk_prefetch(d);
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
      const u64 on = checked(w, lane, barrier, barrier.generic(w, lane));
      expect_target(w, lane, w.block.cluster.blocks.size() > 1,
                    "an asynchronous store needs a cluster of several blocks");
      expect_target(w, lane, rank_of(on) == rank_of(to.generic(w, lane)), barrier_elsewhere);
      const copy_event what{&w,    lane, to.generic(w, lane),       0, bytes, 0,
                            false, on,   reduces ? values.bytes : 0};
      std::vector<std::byte> held(bytes);
      for (std::size_t i = 0; i < values.rows.size(); ++i)
        std::memcpy(&held[i * values.bytes], &w.values(values.rows[i])[lane], values.bytes);
      send_bytes(w, what, held, reduce);
    });
  };
}

constexpr family copy_table[] = {{"cp", any_copy}};

}  // namespace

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
  return window::shared + (static_cast<u64>(rank) << shared_offset_bits) + shared_offset_of(shared_address);
}

void send_bytes(warp& w, const copy_event& what, std::span<const std::byte> bytes, const reduction& reduce) {
  pending_copy copy = begin_copy(w, what, state_space::cluster_shared, state_space::generic, what.bytes);
  copy.staged.assign(bytes.begin(), bytes.end());
  copy.source.data = copy.staged.data();
  copy.what.source_bytes = what.bytes;
  copy.reduce = reduce;
  complete_on_barrier(w, std::move(copy));
}

action to_blocks(decoder& d, const address_operand& to, std::size_t barrier, std::size_t mask,
                 std::function<pending_copy(warp&, int lane, u64 destination, u64 on)> begin) {
  d.require(d.take(on_mbarrier));
  d.take("mbarrier::report::disabled");
  // In a pair of blocks, whose ranks differ only in their lowest bit, the barrier may be in either.
  const u32 peer_bit = d.take_any({"cta_group::1", "cta_group::2"}).value_or(0);
  const address_operand where = d.address(barrier, peer_bit != 0 ? state_space::cluster_shared : to.space);
  const std::optional<reg> targets = d.take_any({"multicast::cluster", "multicast::cluster::16b"})
                                         ? std::optional(d.input(mask))
                                         : std::nullopt;
  return [=, begin = std::move(begin)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto send = [&](u64 destination, u64 on) {
        pending_copy copy = begin(w, lane, destination, checked(w, lane, where, on));
        if (peer_bit == 0) expect_target(w, lane, rank_of(on) == rank_of(destination), barrier_elsewhere);
        if ((rank_of(on) | peer_bit) != (rank_of(destination) | peer_bit)) {
          raise_fault(w, lane, "copy-misuse", "starts a copy",
                      fmt::format("a copy to the block of rank {} has its barrier in rank {}, which is "
                                  "outside that block's pair",
                                  rank_of(destination), rank_of(on)),
                      "use a barrier in the block that the copy writes to, or in that block's peer");
        }
        complete_on_barrier(w, std::move(copy));
      };
      const u64 on = where.generic(w, lane);
      if (!targets) return send(to.generic(w, lane), on);
      for_each_lane(static_cast<u16>(value_of(w, *targets, lane)), [&](int rank) {
        const auto signalled = static_cast<int>((rank & ~peer_bit) | (rank_of(on) & peer_bit));
        send(in_block(to.generic(w, lane), rank), in_block(on, signalled));
      });
    });
  };
}

reduction_for take_tensor_reduction(decoder& d) {
  return [op = take_operation(d)](ptx::type type, bool flushes) -> reduction {
    const bool is_unsigned = type.kind == ptx::type_kind::unsigned_integer;
    const bool has_it = type.is_float()
                            ? op == combination::add || (op <= combination::max && type.bits == 16)
                        : type.bits < 32               ? false
                        : op == combination::add       ? is_unsigned || type.bits == 32
                        : op <= combination::max       ? true
                        : op <= combination::decrement ? is_unsigned && type.bits == 32
                                                       : op != combination::exchange;
    return has_it ? elementwise(combiner_for(op, type, flushes), type.bytes(), true) : nullptr;
  };
}

action store_async(decoder& d) { return from_registers(d, false); }
action reduce_async(decoder& d) { return from_registers(d, true); }

family_list copy_families() { return copy_table; }

}  // namespace checker::machine
