// Copies by tensor map, and the instructions that change a map.
#include "machine/instructions/tensor_copies.hpp"

#include <cstring>

#include "machine/async/tensor_map_bits.hpp"
#include "machine/instructions/access.hpp"
#include "machine/instructions/async_copies.hpp"
#include "machine/instructions/box_operand.hpp"
#include "machine/instructions/whole_warp.hpp"

namespace checker::machine {
namespace {

using ptx::state_space;

/// Checks the box, and tells the observer. A store that repeats another lane's writes the same bytes, so only its reading is told.
pending_copy begin_copy(warp& w, int lane, const box_operand& operand, u64 shared, u64 barrier,
                        const reduction_for& reducer = {}, bool is_repeat = false) {
  const u64 map_address = operand.map.generic(w, lane);
  const bool stores = barrier == 0;
  const auto [map, place] = operand.checked(w, lane);
  const auto box = std::make_shared<tensor_box>(w, lane, map, place, shared, stores);
  pending_copy copy{{&w, lane, 0, 0, box->bytes(), box->bytes(), true, barrier}, {}, {}};
  copy.route = box;
  if (reducer) {
    copy.reduce =
        reducer(map.element().kind == ptx::type_kind::tf32 ? ptx::f32 : map.element(), map.flushes());
    if (!copy.reduce)
      reject_tensor_copy(w, lane, "the tensor map's type of element does not have this reduction",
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
  return [reducer, to = box_operand(d, 0, box_use::store), from = d.address(1, d.take_space())](
             warp& w, lane_mask lanes) {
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
  const box_operand from(d, 1, to.space == state_space::shared ? box_use::load : box_use::load_to_cluster);
  return to_blocks(d, to, 2, from.has_offsets() ? 4 : 3,
                   [from](warp& w, int lane, u64 destination, u64 barrier) {
                     return begin_copy(w, lane, from, destination, barrier);
                   });
}

/// A lane's access to a whole map. Returns the bytes of the first half, where all the fields that instructions use are.
std::span<std::byte> access_map(warp& w, int lane, const address_operand& where, access_kind kind) {
  constexpr int half = tensor_map::encoded_bytes / 2;
  address_operand second_half = where;
  second_half.offset += half;
  per_lane<std::byte*> found;
  locate(w, lane_bit(lane), second_half, {kind, half, 8}, found);
  locate(w, lane_bit(lane), where, {kind, half, 8}, found);
  return {found[lane], half};
}

tensor_map_bits bits_from(std::span<const std::byte> first_half) {
  tensor_map_bits bits;
  std::memcpy(static_cast<void*>(&bits), first_half.data(), first_half.size());
  return bits;
}

action replace_field(decoder& d) {
  using field = tensor_map_bits::field;
  d.require(d.take("tile") && d.take("b1024"));
  const int version = d.layout.symbol.module->version;
  // In the order of `field`.
  const auto named =
      d.take_any({"global_address", "global_stride", "global_dim", "box_dim", "element_stride", "rank",
                  "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode"});
  const field which = named ? static_cast<field>(*named) : field::allocation_class;
  std::optional<int> new_class = d.take_any({"alloc_small", "alloc_large"});
  d.require(named || new_class);
  // From PTX 9.5, a new address gets the small class unless the instruction says otherwise.
  if (!d.take("alloc_same") && !new_class && which == field::address && version >= 95) new_class = 0;
  const u64 dimension = which >= field::stride && which <= field::step ? d.immediate(1) : 0;
  d.require(dimension < tensor_map::most_dimensions);
  // Before PTX 8.5, a stride was given in units of 16 bytes.
  const int shift = which == field::stride && version < 85 ? 4 : 0;
  const u64 mask = named ? low_bits(d.take_type().bits) : 0;
  const reg value = named ? d.input(d.operand_count() - 1) : d.linker.literal(0);
  return [=, where = d.address(0, d.take_space())](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const std::span<std::byte> memory = access_map(w, lane, where, access_kind::store);
      tensor_map_bits bits = bits_from(memory);
      if (named) bits.replace(which, static_cast<int>(dimension), (w.values(value)[lane] & mask) << shift);
      if (new_class) bits.replace(field::allocation_class, 0, *new_class);
      std::memcpy(memory.data(), &bits, memory.size());
      ++w.activity.changes;
    });
  };
}

action query_allocation_class(decoder& d) {
  d.require(d.take("alloc_class_large") && d.take("b1024"));
  return [result = d.predicate_output(0), where = d.address(1, d.take_space())](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const bool is_large = bits_from(access_map(w, lane, where, access_kind::load)).decoded().is_large;
      w.set(result, lane_bit(lane), is_large ? all_lanes : 0);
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
  if (d.take("query")) return query_allocation_class(d);
  return d.take_one({"replace", "cp_fenceproxy"}) == 0 ? replace_field(d) : copy_and_release(d);
}

constexpr family tensor_map_table[] = {{"tensormap", change_map}};

}  // namespace

action tensor_copy(decoder& d) {
  skip_cache_hints(d);
  if (d.take("prefetch")) {
    d.take_space();
    static_cast<void>(box_operand(d, 0, box_use::prefetch));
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
