// Moves between registers, and arithmetic on addresses.
#include "machine/instructions/lanewise.hpp"

namespace checker::machine {
namespace {

using ptx::operand_kind;
using ptx::state_space;

/// The rows that an operand of a packing move spreads over, low part first.
std::vector<reg> rows_of(decoder& d, std::size_t i, ptx::type type) {
  std::vector<reg> rows;
  if (type.bits == 128 && d.operand(i).kind != operand_kind::vector) {
    const std::array<reg, 2> halves = d.wide_register(d.operand(i), i == 0);
    return {halves.begin(), halves.end()};
  }
  for (const ptx::operand& part : d.parts(i)) rows.push_back(i == 0 ? d.output(part) : d.input(part));
  d.require(type.bits / rows.size() >= 8 && type.bits / rows.size() <= 64);
  return rows;
}

/// `Whole` holds all the bits.
template <class Whole>
action repack(decoder& d, ptx::type type) {
  return [bits = type.bits * type.packing, to = rows_of(d, 0, type), from = rows_of(d, 1, type)](
             warp& w, lane_mask lanes) {
    const int from_bits = bits / static_cast<int>(from.size());
    const int to_bits = bits / static_cast<int>(to.size());
    per_lane<Whole> whole{};
    for (int i = 0; i < std::ssize(from); ++i) {
      const u64* const part = w.values(from[i]);
      const u64 mask = low_bits(from_bits);
      for (std::size_t lane = 0; lane < whole.size(); ++lane)
        whole[lane] |= Whole{part[lane] & mask} << i * from_bits;
    }
    for (int i = 0; i < std::ssize(to); ++i) {
      u64* const part = w.values(to[i]);
      for_lanes_in_parallel(lanes,
                            [&](int lane) { part[lane] = static_cast<u64>(whole[lane] >> i * to_bits); });
    }
  };
}

action move(decoder& d) {
  const ptx::type type = d.take_type();
  if (type.is_predicate() && d.operand(1).kind == operand_kind::symbol) {
    return [result = d.predicate_output(0), special = d.input(1)](warp& w, lane_mask lanes) {
      w.set(result, lanes, w.values(special)[first_lane(lanes)] != 0 ? all_lanes : 0);
    };
  }
  if (type.is_predicate()) {
    return [result = d.predicate_output(0), a = d.predicate_input(1)](warp& w, lane_mask lanes) {
      w.set(result, lanes, w.test(a));
    };
  }
  if (type.bits * type.packing > 64) return repack<u128>(d, type);
  if (d.parts(0).size() > 1 || d.parts(1).size() > 1) return repack<u64>(d, type);
  return lanewise<u64>(d.output(0), {d.input(1, type)}, std::identity());
}

action convert_address(decoder& d) {
  d.take_type();
  const bool to_generic = !d.take("to");
  const u64 start = window_of(d.take_space());
  if (start == 0) return lanewise<u64>(d, std::identity());
  return lanewise<u32>(d, [base = to_generic ? start : 0](u32 offset) { return base + offset; });
}

bool is_in_space(u64 address, state_space space, int rank) {
  switch (space) {
    case state_space::shared:
      return address >> shared_offset_bits == (window::shared >> shared_offset_bits) + rank;
    case state_space::cluster_shared: return window::contains(window::shared, address);
    case state_space::local: return window::contains(window::local, address);
    case state_space::constant: return window::contains(window::constant, address);
    case state_space::parameter: return window::contains(window::parameter, address);
    default:
      return !window::contains(window::shared, address) && !window::contains(window::local, address) &&
             !window::contains(window::constant, address);
  }
}

action test_space(decoder& d) {
  return [space = d.take_space(), result = d.predicate_output(0), address = d.input(1)](warp& w,
                                                                                        lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      w.set(result, lane_bit(lane),
            is_in_space(w.values(address)[lane], space, w.block.rank) ? all_lanes : 0);
    });
  };
}

constexpr u64 rank_bits = low_bits(32) & ~low_bits(shared_offset_bits);

action map_to_block(decoder& d) {
  d.take_type();
  d.take_space();
  return lanewise<u64, u32>(d, [](u64 address, u32 rank) {
    return (address & ~rank_bits) | u64{std::min(rank, 0xffU)} << shared_offset_bits;
  });
}

action rank_of_address(decoder& d) {
  d.take_type();
  d.take_space();
  return lanewise<u64>(d, rank_of);
}

constexpr family move_table[] = {{"mov", move},
                                 {"cvta", convert_address},
                                 {"isspacep", test_space},
                                 {"mapa", map_to_block},
                                 {"getctarank", rank_of_address}};

}  // namespace

family_list move_families() { return move_table; }

}  // namespace checker::machine
