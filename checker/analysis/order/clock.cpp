#include "analysis/order/clock.hpp"

#include <algorithm>
#include <functional>

namespace checker::analysis {

clock::clock(u64 key, u32 time) : root_(new node{key, 0, time, 1, {}}) {}

clock clock::holding(node* which) {
  clock result;
  result.root_ = retain(which);
  return result;
}

void clock::destroy(node* which) {
  for (node* child : which->children) release(child);
  delete which;
}

bool clock::are_equal(const node* a, const node* b) {
  if (a == b || a == nullptr || b == nullptr) return a == b;
  // New entries mostly have high keys.
  return a->prefix == b->prefix && a->branch_bit == b->branch_bit && a->time == b->time &&
         are_equal(a->children[1], b->children[1]) && are_equal(a->children[0], b->children[0]);
}

clock clock::copied(node* which, int levels) {
  if (which == nullptr || levels == 0) return holding(which);
  if (which->branch_bit == 0) return {which->prefix, which->time};
  return branch(which->prefix, which->branch_bit, copied(which->children[0], levels - 1),
                copied(which->children[1], levels - 1));
}

u32 clock::time_of(u64 key) const {
  const node* at = root_;
  while (at != nullptr && at->branch_bit != 0) at = at->spans(key) ? at->children[at->side_of(key)] : nullptr;
  return at != nullptr && at->prefix == key ? at->time : 0;
}

clock::node* clock::find(u64 key, int free_bits) const {
  node* at = root_;
  while (at != nullptr && at->branch_bit >> free_bits != 0)
    at = at->spans(key) ? at->children[at->side_of(key)] : nullptr;
  return at != nullptr && at->prefix >> free_bits == key >> free_bits ? at : nullptr;
}

clock clock::branch(u64 key, u64 branch_bit, clock left, clock right) {
  clock result;
  result.root_ = new node{key & ~(branch_bit | (branch_bit - 1)),
                          branch_bit,
                          0,
                          1,
                          {std::exchange(left.root_, nullptr), std::exchange(right.root_, nullptr)}};
  return result;
}

namespace {

/// When launches exchange flags, each of their blocks joins the same two large clocks: those with which the launches started.
struct earlier_join {
  clock a, b, result;
};

constexpr int bits_of_join_slot = 12;
constexpr u32 least_steps_remembered = 64;
/// Null until a join has been worth remembering. They are never destroyed, since other processes may share their nodes.
constinit earlier_join* earlier_joins = nullptr;

earlier_join& slot_of_join(const void* a, const void* b) {
  const u64 hash = (std::bit_cast<u64>(a) * 31 + std::bit_cast<u64>(b)) * 0x9e37'79b9'7f4a'7c15;
  return earlier_joins[hash >> (64 - bits_of_join_slot)];
}

}  // namespace

clock clock::joined(node* a, node* b) {
  u32 steps = 0;
  return recalled_or_merged(a, b, steps);
}

clock clock::recalled_or_merged(node* a, node* b, u32& steps) {
  if (a == b || a == nullptr) return holding(b);
  // Of two equal nodes everybody keeps the same one, so that equal trees grow together.
  if (a->branch_bit < b->branch_bit || (a->branch_bit == b->branch_bit && std::less<>()(b, a)))
    std::swap(a, b);
  if (earlier_joins != nullptr && b->branch_bit != 0 && !machine::worker_pool::any_is_busy()) {
    if (const earlier_join& slot = slot_of_join(a, b); slot.a.root_ == a && slot.b.root_ == b)
      return slot.result;
  }
  const u32 steps_before = steps;
  clock result = merged(a, b, steps);
  if (steps - steps_before >= least_steps_remembered && !machine::worker_pool::any_is_busy()) {
    if (earlier_joins == nullptr) earlier_joins = new earlier_join[1 << bits_of_join_slot];
    slot_of_join(a, b) = {holding(a), holding(b), result};
  }
  return result;
}

[[gnu::always_inline]] inline clock clock::merged(node* a, node* b, u32& steps) {
  ++steps;
  if (!a->spans(b->prefix)) {
    const u64 bit = std::bit_floor(a->prefix ^ b->prefix);
    return (a->prefix & bit) == 0 ? branch(a->prefix, bit, holding(a), holding(b))
                                  : branch(a->prefix, bit, holding(b), holding(a));
  }
  if (a->branch_bit == 0) return holding(a->time >= b->time ? a : b);

  const bool same_level = a->branch_bit == b->branch_bit;
  const auto side = [&](int which) {
    if (same_level) return recalled_or_merged(a->children[which], b->children[which], steps);
    return a->side_of(b->prefix) == which ? recalled_or_merged(a->children[which], b, steps)
                                          : holding(a->children[which]);
  };
  clock left = side(0);
  clock right = side(1);
  for (node* each : {a, b}) {
    if (left.root_ == each->children[0] && right.root_ == each->children[1]) return holding(each);
  }
  return branch(a->prefix, a->branch_bit, std::move(left), std::move(right));
}

}  // namespace checker::analysis
