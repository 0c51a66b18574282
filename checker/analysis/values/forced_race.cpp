#include "analysis/values/forced_race.hpp"

#include <cstring>
#include <ranges>

#include "analysis/access/locations.hpp"

namespace checker::analysis {
namespace {

using machine::access_kind;
using machine::update_kind;
using methods = report::experiment::methods;

constexpr std::size_t most_places = 1 << 19;
/// Enough to reach back past a whole block's additions to one sum.
constexpr std::size_t most_writes_at_place = 2048;
constexpr int most_misses = 4096;

template <class Number>
void subtract(std::span<std::byte> sum, u64 operand) {
  Number total{}, part{};
  std::memcpy(&total, sum.data(), sum.size());
  std::memcpy(&part, &operand, sizeof part);
  total -= part;
  std::memcpy(sum.data(), &total, sum.size());
}

/// Additions commute, so one can be taken out from under later ones.
bool undo_addition(std::span<std::byte> sum, update_kind update, u64 operand) {
  if (sum.size() != sizeof(float) && sum.size() != sizeof(double)) return false;
  if (update == update_kind::add) subtract<u64>(sum, operand);
  if (update == update_kind::add_floats)
    sum.size() == sizeof(float) ? subtract<float>(sum, operand) : subtract<double>(sum, operand);
  return update == update_kind::add || update == update_kind::add_floats;
}

}  // namespace

void forced_race::on_launch(machine::launch& l) const {
  if (plan_.method == methods::late_thread && plan_.first.launch == l.number)
    l.delay = {plan_.first.pc, {plan_.block}, static_cast<int>(plan_.warp), plan_.lanes};
}

bool forced_race::concerns(const machine::launch& l) const {
  return plan_.method == methods::late_write &&
         (l.number == plan_.first.launch || l.number == plan_.second.launch);
}

bool forced_race::undo_a_write(place at, std::span<std::byte> seen, const current_access& now) {
  const u64 start = at.second, end = start + seen.size();
  bool has_undone = false;
  for (auto each = writes_.lower_bound({at.first, start - widest_access + 1});
       each != writes_.end() && each->first < place{at.first, end}; ++each) {
    const u64 address = each->first.second;
    for (write& made : each->second | std::views::reverse) {
      const u64 from = std::max(address, start), to = std::min(address + made.size, end);
      if (from >= to || made.times_missed == most_misses ||
          races_.relate(made.what, now).relation != relation::unordered)
        continue;
      if (&made == &each->second.back()) {
        std::memcpy(&seen[from - start], &made.before[from - address], to - from);
      } else if (address != start || address + made.size != end ||
                 !undo_addition(seen, made.update, made.operand)) {
        break;
      }
      ++made.times_missed;
      has_undone = true;
      break;
    }
  }
  return has_undone;
}

void forced_race::on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                            const machine::per_lane<u64>& addresses,
                            machine::per_lane<std::byte*>& contents) {
  if (!concerns(w.launch) || what.bytes > widest_access) return;
  const machine::instruction& at = w.instruction_of(machine::first_lane(lanes));
  const report::experiment::place here{w.launch.number, static_cast<u32>(&at - w.launch.program.code.data())};
  traits how{.writes = what.kind != access_kind::load, .by_warp = what.by_warp};
  if (what.non_coherent) how.proxy = proxy::read_only;
  const std::size_t size = what.bytes;
  machine::for_each_lane(lanes, [&](int lane) {
    const u64 address = addresses[lane];
    if (machine::window::contains(machine::window::local, address)) return;
    const place where{is_shared(address) ? state_of(w.block.cluster).first_actor : 0, address};
    const record own = threads_of(w).now(past_.site_of(w, lane, how), machine::lane_bit(lane));
    const u64 operand = how.writes && !at.flow->inputs.empty() ? w.values(at.flow->inputs[0])[lane] : 0;
    // An atomic that changes the value cannot be given another one without losing its own effect.
    const bool can_be_misled = what.kind <= access_kind::store ||
                               at.operation.update == update_kind::exchange ||
                               (at.operation.update != update_kind::other &&
                                at.operation.update != update_kind::compare_and_swap && operand == 0);
    bytes seen{};
    std::memcpy(seen.data(), contents[lane], size);
    if (here == plan_.second && can_be_misled &&
        undo_a_write(where, std::span(seen).first(size),
                     access_by(w, own, how, threads_of(w).views.of(lane), space_of(address)))) {
      if (at.operation.update == update_kind::exchange && size <= sizeof operand)
        std::memcpy(contents[lane], &operand, size);
      contents[lane] = state_of(w.block).values.spare_place(address);
      std::memcpy(contents[lane], seen.data(), size);
      ++w.activity.changes;
      w.world.has_forced = true;
    } else if (how.writes && here != plan_.first) {
      writes_.erase(writes_.lower_bound(where), writes_.lower_bound({where.first, address + size}));
    } else if (how.writes && (writes_.size() < most_places || writes_.contains(where))) {
      std::vector<write>& made = writes_[where];
      if (what.kind == access_kind::store || made.size() == most_writes_at_place) made.clear();
      made.push_back({own, what.bytes, seen, at.operation.update, operand});
    }
  });
}

}  // namespace checker::analysis
