// multimem: the same access to each device's copy, through the copy's own address, so that it meets the ordinary accesses there.
#include <cstring>

#include "machine/instructions/access.hpp"
#include "machine/instructions/combiner.hpp"
#include "machine/instructions/floats.hpp"

namespace checker::machine {
namespace {

/// Calls `visit(bytes)` for each copy.
template <class Visit>
void for_each_copy(warp& w, int lane, const address_operand& where, const memory_access& what, Visit visit) {
  const bool writes = what.kind != access_kind::load;
  const std::vector<u64> copies = w.world.memory.copies_of(where.generic(w, lane), w.launch.device, writes);
  if (copies.empty()) {
    raise_fault(
        w, lane, "out-of-bounds", writes ? "writes it" : "reads it",
        "a multimem instruction is given an address " +
            describe_address(w.world, &w.launch, where.generic(w, lane)) +
            "; that is not multicast memory which this device may use so",
        "bind memory of every device to a multicast object, map the object, and give the device access");
  }
  for (const u64 address : copies) visit(locate_copy(w, lane, address, what));
}

/// The elements of a lane's registers, one after the other.
std::array<std::byte, 16> bytes_of(warp& w, int lane, const value_rows& values) {
  std::array<std::byte, 16> bytes{};
  for (std::size_t i = 0; i < values.rows.size(); ++i)
    std::memcpy(&bytes[i * values.bytes], &w.values(values.rows[i])[lane], values.bytes);
  return bytes;
}

u64 element_at(const std::byte* bytes, int size, int which) {
  u64 bits = 0;
  std::memcpy(&bits, bytes + std::ptrdiff_t{which} * size, size);
  return bits;
}

action load_reduced(decoder& d, const memory_access& what, ptx::type type, const value_rows& results,
                    const address_operand& where) {
  const ptx::type element = type.element(), wide = d.take("acc::f32") ? ptx::f32 : element;
  const auto converted = [](u64 bits, ptx::type from, ptx::type to) {
    return from == to ? bits : from_double(to_double(bits, from), to);
  };
  return [=, combine = take_combiner(d, wide)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const int size = element.bytes(), count = what.bytes / size;
      std::array<u64, 8> totals{};
      bool is_first = true;
      for_each_copy(w, lane, where, what, [&](const std::byte* bytes) {
        for (int i = 0; i < count; ++i) {
          const u64 value = converted(element_at(bytes, size, i), element, wide);
          totals[i] = is_first ? value : combine(totals[i], value, false);
        }
        is_first = false;
      });
      for (const reg row : results.rows) w.values(row)[lane] = 0;
      for (int i = 0; i < count; ++i) {
        w.values(results.rows[i / type.packing])[lane] |=
            (converted(totals[i], wide, element) & low_bits(type.bits)) << i % type.packing * type.bits;
      }
    });
    if (what.ordering.order != memory_order::weak) w.note_poll();
  };
}

action write(decoder& d, const memory_access& what, ptx::type type, const value_rows& values,
             const address_operand& where) {
  const combiner combine = what.kind == access_kind::reduction ? take_combiner(d, type) : nullptr;
  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto given = bytes_of(w, lane, values);
      for_each_copy(w, lane, where, what, [&](std::byte* bytes) {
        for (int i = 0; i * values.bytes < what.bytes; ++i) {
          const u64 old = element_at(bytes, values.bytes, i),
                    operand = element_at(given.data(), values.bytes, i);
          const u64 next = combine ? combine(old, operand, true) : operand;
          std::memcpy(bytes + std::ptrdiff_t{i} * values.bytes, &next, values.bytes);
          if (element_at(bytes, values.bytes, i) != old) ++w.activity.changes;
        }
      });
    });
    if (what.ordering.order != memory_order::weak) w.offer_turn();
  };
}

action any_multimem(decoder& d) {
  const auto kind = std::array{access_kind::load, access_kind::store,
                               access_kind::reduction}[d.take_one({"ld_reduce", "st", "red"})];
  const ptx::type type = d.take_type();
  const int length = d.take_vector_length();
  const bool loads = kind == access_kind::load;
  const memory_order usual = kind == access_kind::reduction ? memory_order::relaxed : memory_order::weak;
  const memory_access what{kind, type.bytes() * length, type.bytes(),
                           d.take_ordering({usual, memory_scope::system})};
  d.require(what.bytes <= 16 && type.bits >= 16 && type.bits <= 64);
  const value_rows values = take_values(d, loads ? 0 : 1, type, length, loads);
  const address_operand where = d.address(loads ? 1 : 0, d.take_space());
  if (what.ordering.order != memory_order::weak) d.communicates();
  return loads ? load_reduced(d, what, type, values, where) : write(d, what, type, values, where);
}

constexpr family multimem_table[] = {{"multimem", any_multimem}};

}  // namespace

family_list multimem_families() { return multimem_table; }

}  // namespace checker::machine
