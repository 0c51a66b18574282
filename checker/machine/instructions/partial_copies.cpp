// Bulk copies that leave out some of their bytes, for arrays whose ends are not aligned to 16 bytes.
#include "machine/instructions/partial_copies.hpp"

#include <cstring>

#include <fmt/core.h>

#include "machine/instructions/async_copies.hpp"
#include "machine/memory/store_buffer.hpp"

namespace checker::machine {
namespace {

using ptx::state_space;

/// The bytes of a copy that are really in global memory, as runs, beside all of its bytes in shared memory.
class partial_route final : public copy_route {
 public:
  /// Throws `fault` for a bad address, as `add_run` does.
  partial_route(warp& w, int lane, u64 global, u64 shared, u32 bytes, bool stores)
      : global_(global),
        shared_(locate_range(w, lane, state_space::shared, shared, bytes, bulk_unit, !stores).data, bytes),
        stores_(stores) {
    if (global % bulk_unit == 0) return;
    raise_fault(w, lane, "misaligned", "starts a bulk copy",
                fmt::format("a bulk copy {}; the address must be a multiple of {}",
                            describe_address(w.world, &w.launch, global), bulk_unit),
                "round the address down, and leave out the bytes before the array");
  }

  void add_run(warp& w, int lane, u32 begin, u32 end) {
    if (begin >= end) return;
    const located_bytes found =
        locate_range(w, lane, state_space::global, global_ + begin, end - begin, 1, stores_);
    w.block.cluster.pin(found.owner);
    runs_.push_back({begin, end - begin, found.data});
  }

  /// The runs, as ranges from that address.
  std::vector<byte_range> ranges_from(u64 address) const {
    std::vector<byte_range> ranges;
    ranges.reserve(runs_.size());
    for (const run& each : runs_) ranges.push_back({address + each.offset, each.bytes});
    return ranges;
  }

  void gather(std::byte* to, store_buffer* stores) const override {
    if (stores_) return static_cast<void>(std::ranges::copy(shared_, to));
    fill_with_garbage({to, shared_.size()});
    for (const run& each : runs_) {
      stores != nullptr ? stores->read(to + each.offset, each.host, each.bytes)
                        : static_cast<void>(std::memcpy(to + each.offset, each.host, each.bytes));
    }
  }

  void scatter(const std::byte* from, store_buffer* stores, const reduction&) const override {
    if (!stores_) return static_cast<void>(std::copy_n(from, shared_.size(), shared_.data()));
    for (const run& each : runs_) {
      stores != nullptr ? stores->write(each.host, from + each.offset, each.bytes)
                        : static_cast<void>(std::memcpy(each.host, from + each.offset, each.bytes));
    }
  }

 private:
  struct run {
    u32 offset;
    u32 bytes;
    std::byte* host;
  };

  u64 global_;
  std::span<std::byte> shared_;
  bool stores_;
  std::vector<run> runs_;
};

u32 ignored_bytes(warp& w, reg count, int lane) {
  const auto bytes = static_cast<u32>(w.values(count)[lane]);
  if (bytes < bulk_unit) return bytes;
  raise_fault(
      w, lane, "copy-misuse", "starts a bulk copy",
      fmt::format("a bulk copy is told to ignore {} bytes at one end; the most is {}", bytes, bulk_unit - 1),
      "shorten the copy by the whole multiples of 16 bytes");
}

}  // namespace

action clipped_load(decoder& d) {
  const address_operand to = d.address(0, d.take_space()), from = d.address(1, d.take_space());
  d.require(to.space == state_space::shared && from.space == state_space::global);
  const reg size = d.input(2), left = d.input(3), right = d.input(4);
  return to_blocks(d, to, 5, 6, [=](warp& w, int lane, u64 destination, u64 barrier) {
    const u32 bytes = bulk_size(w, size, lane);
    copy_event what{&w, lane, destination, from.generic(w, lane), bytes, bytes, true, barrier};
    what.ignored_before = std::min(ignored_bytes(w, left, lane), bytes);
    what.ignored_after = std::min(ignored_bytes(w, right, lane), bytes - what.ignored_before);
    const auto route = std::make_shared<partial_route>(w, lane, what.source, destination, bytes, false);
    route->add_run(w, lane, what.ignored_before, bytes - what.ignored_after);
    if (w.world.events != nullptr) w.world.events->copy_issued(what);
    return pending_copy{what, {}, {}, {}, route};
  });
}

action masked_store(decoder& d) {
  const address_operand to = d.address(0, d.take_space()), from = d.address(1, d.take_space());
  d.require(d.take("bulk_group") && to.space == state_space::global && from.space == state_space::shared);
  return [=, size = d.input(2), mask = d.input(d.operand_count() - 1)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u32 bytes = bulk_size(w, size, lane);
      const copy_event what{&w, lane, to.generic(w, lane), from.generic(w, lane), bytes, bytes, true};
      const auto route = std::make_shared<partial_route>(w, lane, what.destination, what.source, bytes, true);
      u32 begin = 0;
      for (u32 at = 0; at <= bytes; ++at) {
        if (at != bytes && (w.values(mask)[lane] >> at % bulk_unit & 1) != 0) continue;
        route->add_run(w, lane, std::exchange(begin, at + 1), at);
      }
      if (w.world.events != nullptr) {
        w.world.events->tensor_copy_issued(
            {what, route->ranges_from(what.source), route->ranges_from(what.destination), 0});
      }
      w.copies(lane).bulk.issue({what, {}, {}, {}, route});
    });
  };
}

}  // namespace checker::machine
