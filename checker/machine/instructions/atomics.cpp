// atom and red.
#include <cstring>

#include "machine/instructions/access.hpp"
#include "machine/instructions/async_copies.hpp"
#include "machine/instructions/combiner.hpp"

namespace checker::machine {
namespace {

/// Applies one lane's operation. Returns whether memory changed.
using lane_update = std::function<bool(warp&, int lane, std::byte* memory, bool in_global)>;

/// cas and exch of 128 bits. They are atomic among kernels, but not against the host.
lane_update exchange_wide(const value_rows& results, const value_rows& expected, const value_rows& desired) {
  return [=](warp& w, int lane, std::byte* memory, bool) {
    const auto gather = [&](const value_rows& from) {
      return std::array{w.values(from.rows[0])[lane], w.values(from.rows[1])[lane]};
    };
    std::array<u64, 2> old;
    std::memcpy(old.data(), memory, sizeof old);
    const std::array<u64, 2> next = expected.rows.empty() || gather(expected) == old ? gather(desired) : old;
    std::memcpy(memory, next.data(), sizeof next);
    for (const int half : {0, 1}) w.values(results.rows[half])[lane] = old[half];
    return next != old;
  };
}

lane_update compare_and_swap(reg result, reg expected, reg desired, int bytes) {
  return [=](warp& w, int lane, std::byte* memory, bool) {
    const u64 wanted = w.values(expected)[lane] & low_bits(8 * bytes);
    const u64 next = w.values(desired)[lane] & low_bits(8 * bytes);
    const u64 old = update_atomically(memory, bytes, [&](u64 seen) { return seen == wanted ? next : seen; });
    w.values(result)[lane] = old;
    return old == wanted && old != next;
  };
}

lane_update combine_elements(const value_rows& results, const value_rows& operands, const combiner& combine) {
  return [=](warp& w, int lane, std::byte* memory, bool in_global) {
    bool changed = false;
    std::array<u64, 8> old{};
    for (std::size_t i = 0; i < operands.rows.size(); ++i) {
      const auto update = [&](u64 seen) {
        return combine(seen, w.values(operands.rows[i])[lane], in_global);
      };
      old[i] = update_atomically(memory + i * operands.bytes, operands.bytes, std::cref(update));
      changed = changed || update(old[i]) != old[i];
    }
    for (std::size_t i = 0; i < results.rows.size(); ++i) w.values(results.rows[i])[lane] = old[i];
    return changed;
  };
}

lane_update take_update(decoder& d, ptx::type type, int length, bool returns) {
  const value_rows results = returns ? take_values(d, 0, type, length, true) : value_rows{};
  const value_rows operands = take_values(d, returns ? 2 : 1, type, length, false);
  if (returns && length == 1 && type.bits >= 16 && d.take("cas")) {
    const value_rows desired = take_values(d, 3, type, 1, false);
    if (type.bits == 128) return exchange_wide(results, operands, desired);
    return compare_and_swap(results.rows[0], operands.rows[0], desired.rows[0], type.bytes());
  }
  if (returns && type.bits == 128 && d.take("exch")) return exchange_wide(results, {}, operands);
  return combine_elements(results, operands, take_combiner(d, type));
}

template <bool Returns>
action atomic(decoder& d) {
  if (!Returns && d.take("async")) return reduce_async(d);
  const ptx::type type = d.take_type();
  const int length = d.take_vector_length();
  skip_cache_hints(d);
  const memory_access what{Returns ? access_kind::atomic : access_kind::reduction, type.bytes() * length,
                           type.bytes(), d.take_ordering({memory_order::relaxed, memory_scope::device})};
  const address_operand where = d.address(Returns ? 1 : 0, d.take_space());
  d.communicates_through(where);
  return [what, where, update = take_update(d, type, length, Returns)](warp& w, lane_mask lanes) {
    per_lane<std::byte*> bytes;
    locate(w, lanes, where, what, bytes);
    bool changed = false;
    for_each_lane(lanes, [&](int lane) {
      changed |= update(w, lane, bytes[lane], !window::contains(window::shared, where.generic(w, lane)));
    });
    if (changed) ++w.activity.changes;
    Returns ? w.note_poll() : w.offer_turn();
  };
}

constexpr family atomic_table[] = {{"atom", atomic<true>}, {"red", atomic<false>}};

}  // namespace

family_list atomic_families() { return atomic_table; }

}  // namespace checker::machine
