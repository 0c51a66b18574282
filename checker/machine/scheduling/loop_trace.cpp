#include "machine/scheduling/loop_trace.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

/// A loop that waits touches little. One that touches more counts as work.
constexpr std::size_t most_kept = 1 << 18;
constexpr u64 word_bytes = 4;

std::vector<u32> read_by(const instruction& at) {
  std::vector<u32> names;
  at.for_each_read([&](u32 name) { names.push_back(name); });
  return names;
}

u64 mixed(u64 digest, u64 value) { return random_stream(digest + value).next(); }

u64 digest_of(const warp& w, const instruction& at) {
  return mixed(mixed(0, std::bit_cast<u64>(&w)), std::bit_cast<u64>(&at));
}

u64 with_values(u64 digest, warp& w, const instruction& at) {
  const lane_mask lanes = w.running();
  digest = mixed(mixed(digest, lanes), lanes & w.test(at.guard));
  if (!at.flow) return digest;
  for (const predicate each : at.flow->predicate_inputs) digest = mixed(digest, lanes & w.test(each));
  for (const auto* rows : {&at.flow->inputs, &at.flow->addresses}) {
    for (const reg row : *rows)
      for_each_lane(lanes, [&](int lane) { digest = mixed(digest, w.values(row)[lane]); });
  }
  return digest;
}

bool passes_parameter(const instruction& at, operation_kind kind) {
  return at.operation.is(kind) && at.operation.space == ptx::state_space::parameter;
}

}  // namespace

void loop_trace::on_instruction(warp& w, u32 pc) {
  const instruction& at = w.launch.program.code[pc];
  current_ = &at;
  if (is_refuted_) return;
  step& own = steps_[&w][&at];
  const lane_mask lanes = w.running(), took = lanes & w.test(at.guard);
  if (phase_ == phase::paths) {
    own = {own.ran | lanes, own.took | took, own.skipped | (lanes & ~took)};
    programs_.emplace(&at, &w.launch.program);
    return;
  }
  const u64 digest = deciding_.contains(&at) ? with_values(digest_of(w, at), w, at) : digest_of(w, at);
  is_refuted_ = (lanes & ~own.ran) != 0;
  if (phase_ == phase::values) {
    seen_.insert(digest);
    is_refuted_ = is_refuted_ || seen_.size() > most_kept;
    return;
  }
  is_refuted_ = is_refuted_ || !seen_.contains(digest);
  awaited_.erase(digest);
  awaited_.erase(digest_of(w, at));
}

void loop_trace::on_access(const warp&, lane_mask lanes, const memory_access& what,
                           const per_lane<u64>& addresses) {
  if (phase_ != phase::paths || is_refuted_) return;
  std::unordered_set<u64>& loaded = loads_[current_];
  for_each_lane(lanes, [&](int lane) {
    for (u64 word = addresses[lane] / word_bytes; word * word_bytes < addresses[lane] + what.bytes; ++word) {
      if (what.kind == access_kind::load || what.kind == access_kind::atomic) loaded.insert(word);
      if (what.kind != access_kind::load) stores_.emplace(word, current_);
    }
  });
  is_refuted_ = loaded.size() > most_kept || stores_.size() > most_kept;
}

std::unordered_set<loop_trace::place> loop_trace::with_sources(std::vector<place> open) const {
  std::unordered_set<place> found(open.begin(), open.end());
  const auto add = [&](place source) {
    if (found.insert(source).second) open.push_back(source);
  };
  while (!open.empty()) {
    const place at = open.back();
    open.pop_back();
    for (const u32 name : read_by(*at)) {
      const auto writers = writers_.find({programs_.at(at), name});
      if (writers != writers_.end()) std::ranges::for_each(writers->second, add);
    }
    // Arguments and results are copied between frames unseen.
    if (passes_parameter(*at, operation_kind::load)) {
      for (const auto& [other, code] : programs_) {
        if (passes_parameter(*other, operation_kind::store)) add(other);
      }
    }
    const auto loaded = loads_.find(at);
    if (loaded == loads_.end()) continue;
    for (const u64 word : loaded->second) {
      for (auto each = stores_.lower_bound({word, nullptr}); each != stores_.end() && each->first == word;
           ++each)
        add(each->second);
    }
  }
  return found;
}

bool loop_trace::has_cycle_outside(const std::unordered_set<place>& known) const {
  std::unordered_set<place> left;
  for (const auto& [at, code] : programs_) {
    if (!known.contains(at)) left.insert(at);
  }
  const auto has_source_left = [&](place at) {
    return std::ranges::any_of(read_by(*at), [&](u32 name) {
      const auto writers = writers_.find({programs_.at(at), name});
      return writers != writers_.end() &&
             std::ranges::any_of(writers->second, [&](place each) { return left.contains(each); });
    });
  };
  // In the order of the code, which takes a whole chain away in one pass.
  std::vector<place> order(left.begin(), left.end());
  std::ranges::sort(order);
  while (std::erase_if(order, [&](place at) { return !has_source_left(at) && left.erase(at) != 0; }) != 0)
    continue;
  return !left.empty();
}

void loop_trace::end_first_phase() {
  using enum operation_kind;
  phase_ = phase::values;
  computes_ = is_refuted_;
  if (is_refuted_) return;
  std::vector<place> ways_out, steering;
  for (const auto& [at, code] : programs_) {
    if (at->operation.is(branch, indexed_branch, call, sleep)) steering.push_back(at);
    at->for_each_write([&, at = at, code = code](u32 name) { writers_[{code, name}].push_back(at); });
  }
  for (const auto& [w, steps] : steps_) {
    for (const auto& [at, own] : steps) {
      // An instruction that is always skipped may be the one that ends another's wait.
      const lane_mask both_ways = at->operation.is(branch) ? own.took & own.skipped : own.took;
      if (both_ways != own.ran || at->operation.is(indexed_branch, call)) ways_out.push_back(at);
      awaited_.insert(digest_of(*w, *at));
    }
  }
  std::ranges::sort(ways_out);
  ways_out.erase(std::ranges::unique(ways_out).begin(), ways_out.end());
  deciding_ = with_sources(std::move(ways_out));
  computes_ = has_cycle_outside(with_sources(std::move(steering)));
}

void loop_trace::end_second_phase() {
  phase_ = phase::confirming;
  awaited_.insert(seen_.begin(), seen_.end());
}

lane_mask loop_trace::lanes_of(const warp& w) const {
  const auto found = steps_.find(&w);
  if (found == steps_.end()) return 0;
  lane_mask lanes = 0;
  for (const auto& [at, own] : found->second) lanes |= own.ran;
  return lanes;
}

}  // namespace checker::machine
