// Copies by tensor map, and the instructions that change a map.
#include "machine/instructions/tensor_copies.hpp"

#include <cstring>

#include <fmt/core.h>

#include "machine/async/tensor_box.hpp"
#include "machine/async/tensor_map_bits.hpp"
#include "machine/instructions/access.hpp"
#include "machine/instructions/async_copies.hpp"
#include "machine/instructions/mbarriers.hpp"
#include "machine/instructions/whole_warp.hpp"
#include "machine/memory/store_buffer.hpp"
#include "ptx/errors.hpp"

namespace checker::machine {
namespace {

using ptx::state_space;

[[noreturn]] void misuse(const warp& w, int lane, std::string summary, std::string remedy) {
  raise_fault(w, lane, "copy-misuse", "starts a tensor copy", std::move(summary), std::move(remedy));
}

tensor_map read_map(warp& w, int lane, u64 address) {
  if (window::contains(window::local, address) || window::contains(window::shared, address)) {
    misuse(w, lane,
           fmt::format("the tensor map is in {} memory, where the copy engine cannot read it",
                       window::contains(window::local, address) ? "the thread's local" : "shared"),
           "declare the kernel's parameter const __grid_constant__ and pass it on by reference, or keep the "
           "map in global memory");
  }
  tensor_map_bits bits;
  auto* to = reinterpret_cast<std::byte*>(&bits);
  const located_bytes from =
      locate_range(w, lane, state_space::generic, address, sizeof bits, tensor_map::alignment, false);
  store_buffer* stores = from.owner != nullptr ? w.block.cluster.stores : nullptr;
  stores != nullptr ? stores->read(to, from.data, sizeof bits)
                    : static_cast<void>(std::memcpy(to, from.data, sizeof bits));
  const tensor_map map = bits.decoded();
  if (const auto feature = map.unsupported_feature()) {
    throw refusal(
        fmt::format("{} uses a tensor map with {}, which is not simulated. Run this kernel on a GPU",
                    w.launch.program.name, *feature));
  }
  if (const auto rule = map.broken_rule())
    misuse(w, lane, fmt::format("the tensor map is not valid: {}", *rule),
           "encode it with cuTensorMapEncodeTiled, and check the result");
  return map;
}

/// `[map, {coordinates}]`
struct box_operand {
  address_operand map;
  std::vector<reg> coordinates;

  box_operand(decoder& d, std::size_t which) {
    const ptx::operand& whole = d.operand(which);
    d.require(whole.kind == ptx::operand_kind::address && whole.parts.size() == 2);
    map = d.address_of(whole.parts[0], state_space::generic);
    for (const ptx::operand& each : whole.parts[1].parts) coordinates.push_back(d.input(each));
    d.require(static_cast<int>(coordinates.size()) == d.take_one({"1d", "2d", "3d", "4d", "5d"}) + 1);
  }

  bool is_same_for(warp& w, int lane, int other) const {
    return map.generic(w, lane) == map.generic(w, other) && std::ranges::all_of(coordinates, [&](reg each) {
             return w.values(each)[lane] == w.values(each)[other];
           });
  }

  tensor_box::coordinates checked_place(warp& w, int lane, const tensor_map& in, bool stores) const {
    if (in.rank() != static_cast<int>(coordinates.size())) {
      misuse(w, lane,
             fmt::format("a copy in {} dimensions uses a tensor map of {}", coordinates.size(), in.rank()),
             "give the copy one coordinate for each dimension of the map");
    }
    tensor_box::coordinates place{};
    for (int i = 0; i < in.rank(); ++i) {
      place[i] = static_cast<s32>(w.values(coordinates[i])[lane]);
      if (stores && place[i] < 0)
        misuse(w, lane, fmt::format("a tensor store starts at the coordinate {}", place[i]),
               "only loads may start before the tensor");
    }
    if (const s64 offset = s64{place[0]} * in.element().bytes(); offset % 16 != 0) {
      raise_fault(w, lane, "misaligned", "starts a tensor copy",
                  fmt::format("a box starts {} bytes into its rows; that must be a multiple of 16", offset),
                  "round the innermost coordinate down, and skip the extra elements in shared memory");
    }
    return place;
  }
};

/// Checks the box, and tells the observer. A store that repeats another lane's writes the same bytes, so only its reading is told.
pending_copy begin_copy(warp& w, int lane, const box_operand& operand, u64 shared, u64 barrier,
                        const reduction_for& reducer = {}, bool is_repeat = false) {
  const u64 map_address = operand.map.generic(w, lane);
  const tensor_map map = read_map(w, lane, map_address);
  const bool stores = barrier == 0;
  const auto box =
      std::make_shared<tensor_box>(w, lane, map, operand.checked_place(w, lane, map, stores), shared, stores);
  pending_copy copy{{&w, lane, 0, 0, box->bytes(), box->bytes(), true, barrier}, {}, {}};
  copy.route = box;
  if (reducer) {
    copy.reduce =
        reducer(map.element().kind == ptx::type_kind::tf32 ? ptx::f32 : map.element(), map.flushes());
    if (!copy.reduce)
      misuse(w, lane, "the tensor map's type of element does not have this reduction",
             "choose another type or combination");
    copy.what.element_bytes = map.element().bytes();
    w.block.cluster.reduces_to_global = true;
  }
  if (w.world.events != nullptr) {
    const std::vector<byte_range> in_global = is_repeat ? std::vector<byte_range>() : box->global_ranges(),
                                  in_shared = box->shared_ranges();
    w.world.events->tensor_copy_issued(
        {copy.what, stores ? in_shared : in_global, stores ? in_global : in_shared, map_address});
  }
  return copy;
}

action store_box(decoder& d) {
  d.require(d.take_space() == state_space::global);
  const reduction_for reducer = d.take("reduce") ? take_tensor_reduction(d) : nullptr;
  if (reducer) d.communicates();
  return [reducer, to = box_operand(d, 0), from = d.address(1, d.take_space())](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u64 shared = from.generic(w, lane);
      locate_range(w, lane, from.space, shared, 1, 1, false);
      // CuTe DSL lets every lane of a warp start the same store.
      const int first = first_lane(lanes);
      const bool is_repeat =
          !reducer && lane != first && shared == from.generic(w, first) && to.is_same_for(w, lane, first);
      w.copies(lane).bulk.issue(begin_copy(w, lane, to, shared, 0, reducer, is_repeat));
    });
  };
}

action load_box(decoder& d) {
  const address_operand to = d.address(0, d.take_space());
  d.require(d.take_space() == state_space::global);
  d.take("cta_group::1");
  const box_operand from(d, 1);
  return to_blocks(d, to, 2, [from](warp& w, int lane, u64 destination, u64 barrier) {
    return begin_copy(w, lane, from, destination, barrier);
  });
}

action replace_field(decoder& d) {
  using field = tensor_map_bits::field;
  d.require(d.take("tile") && d.take("b1024"));
  // In the order of `field`.
  const auto which = static_cast<field>(
      d.take_one({"global_address", "global_stride", "global_dim", "box_dim", "element_stride", "rank",
                  "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode"}));
  const u64 dimension = which >= field::stride && which <= field::step ? d.immediate(1) : 0;
  d.require(dimension < tensor_map::most_dimensions);
  // Before PTX 8.5, a stride was given in units of 16 bytes.
  const int shift = which == field::stride && d.layout.symbol.module->version < 85 ? 4 : 0;
  const u64 mask = low_bits(d.take_type().bits);
  return [=, value = d.input(d.operand_count() - 1), where = d.address(0, d.take_space())](warp& w,
                                                                                           lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      // It counts as a write of the whole map, though all the fields are in the first half.
      constexpr std::size_t half = tensor_map::encoded_bytes / 2;
      address_operand second_half = where;
      second_half.offset += half;
      per_lane<std::byte*> found;
      locate(w, lane_bit(lane), second_half, {access_kind::store, half, 8}, found);
      locate(w, lane_bit(lane), where, {access_kind::store, half, 8}, found);
      tensor_map_bits bits;
      std::memcpy(static_cast<void*>(&bits), found[lane], half);
      bits.replace(which, static_cast<int>(dimension), (w.values(value)[lane] & mask) << shift);
      std::memcpy(found[lane], &bits, half);
      ++w.activity.changes;
    });
  };
}

action copy_and_release(decoder& d) {
  d.require(d.take("tensormap::generic") && d.immediate(2) == tensor_map::encoded_bytes);
  const address_operand to = d.address(0, d.take_space()), from = d.address(1, d.take_space());
  return in_whole_warp(d, [=, how = d.take_ordering({})](warp& w) {
    constexpr int word = tensor_map::encoded_bytes / warp_size;
    const auto words_of = [&](const address_operand& where, access_kind kind) {
      per_lane<u64> addresses;
      per_lane<std::byte*> bytes;
      for (int lane = 0; lane < warp_size; ++lane)
        addresses[lane] = where.generic(w, lane) + u64{word} * lane;
      locate_at(w, all_lanes, where.space, addresses,
                {.kind = kind, .bytes = word, .element_bytes = word, .by_warp = true}, bytes);
      return bytes;
    };
    const per_lane<std::byte*> source = words_of(from, access_kind::load),
                               destination = words_of(to, access_kind::store);
    for (int lane = 0; lane < warp_size; ++lane) std::memcpy(destination[lane], source[lane], word);
    ++w.activity.changes;
    w.announce(all_lanes, {sync_kind::map_release, 0, how});
  });
}

action change_map(decoder& d) {
  return d.take_one({"replace", "cp_fenceproxy"}) == 0 ? replace_field(d) : copy_and_release(d);
}

constexpr family tensor_map_table[] = {{"tensormap", change_map}};

}  // namespace

action tensor_copy(decoder& d) {
  const std::string_view mode = d.first_modifier(
      [](std::string_view each) { return each.starts_with("im2col") || each.starts_with("tile::"); });
  if (!mode.empty()) d.unsupported("only the tiled mode of tensor maps is simulated");
  d.take("tile");
  skip_cache_hints(d);
  if (d.take("prefetch")) {
    d.take_space();
    static_cast<void>(box_operand(d, 0));
    return no_effect();
  }
  return d.take("bulk_group") ? store_box(d) : load_box(d);
}

action tensor_map_fence(decoder& d) {
  const ordering how = d.take_ordering({});
  if (!how.acquires())
    return [how](warp& w, lane_mask lanes) { w.announce(lanes, {sync_kind::map_release, 0, how}); };
  return [how, where = d.address(0, state_space::generic)](warp& w, lane_mask lanes) {
    while (lanes != 0) {
      const u64 address = where.generic(w, first_lane(lanes));
      lane_mask alike = 0;
      for_each_lane(lanes,
                    [&](int lane) { alike |= where.generic(w, lane) == address ? lane_bit(lane) : 0; });
      w.announce(alike, {sync_kind::map_acquire, address, how});
      lanes &= ~alike;
    }
  };
}

family_list tensor_map_families() { return tensor_map_table; }

}  // namespace checker::machine
