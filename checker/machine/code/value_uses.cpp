#include "machine/code/value_uses.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

using ptx::state_space;

bool is_plain_shared_store(const instruction& at) {
  return at.operation.is(operation_kind::store) && at.operation.is_plain &&
         at.operation.space == state_space::shared && !at.is_guarded();
}

class use_finder {
 public:
  explicit use_finder(const flow_graph& flow) : flow_(flow), code_(flow.code) {}

  bool only_gives_hints(u32 read) const {
    const auto found = flow_.follow({&read, 1}, [&](u32 at) {
      const operation& reader = code_[at].operation;
      return reader.only_computes()                ? value_fate::passes_on
             : reader.is(operation_kind::prefetch) ? value_fate::ends
                                                   : value_fate::is_rejected;
    });
    return found && found->is_whole && !found->ends.empty();
  }

  /// With whether the value goes anywhere at all.
  std::pair<value_use, bool> use_of(u32 read) const {
    const forward_slice found = follow_results({read});
    value_use use = found.is_whole ? value_use::data : value_use::decides;
    for (const u32 end : found.ends) {
      const bool is_only_passed_on = code_[read].operation.is(operation_kind::load) && passes_data_on(end);
      if (!is_only_passed_on) use = std::max(use, use_at(end, read));
    }
    return {use, !found.ends.empty()};
  }

 private:
  forward_slice follow_results(const std::vector<u32>& sources) const {
    return flow_.follow_all(sources, [&](u32 at) { return code_[at].has_result(); });
  }

  /// Whether it is a plain store to a shared variable, all of whose readers take that as data.
  bool passes_data_on(u32 at) const {
    if (!is_plain_shared_store(code_[at])) return false;
    bool is_known = false;
    for (const auto& [variable, accesses] : shared_accesses()) {
      if (!accesses.contains(at)) continue;
      is_known = true;
      std::vector<u32> loads;
      for (const u32 each : accesses) {
        // Anything else that gets the address, such as a call or a copy, may read the variable unseen.
        if (code_[each].operation.is(operation_kind::load))
          loads.push_back(each);
        else if (!is_plain_shared_store(code_[each]))
          return false;
      }
      const forward_slice onwards = follow_results(loads);
      const auto takes_data = [&](u32 end) {
        return accesses.contains(end) || use_at(end, end) == value_use::data;
      };
      if (!onwards.is_whole || !std::ranges::all_of(onwards.ends, takes_data)) return false;
    }
    return is_known;
  }

  /// For each shared variable, the instructions that are given an address in it.
  const std::map<const ptx::variable*, std::set<u32>>& shared_accesses() const {
    if (shared_accesses_) return *shared_accesses_;
    std::map<const ptx::variable*, std::vector<u32>> naming;
    for (u32 at = 0; at < code_.size(); ++at) {
      if (code_[at].flow && code_[at].flow->shared_variable != nullptr)
        naming[code_[at].flow->shared_variable].push_back(at);
    }
    shared_accesses_.emplace();
    for (auto& [variable, sources] : naming) {
      std::set<u32>& accesses = (*shared_accesses_)[variable];
      std::erase_if(sources, [&](u32 at) {
        return !code_[at].operation.only_computes() && accesses.insert(at).second;
      });
      accesses.merge(
          flow_
              .follow_all(
                  sources, [&](u32 at) { return code_[at].operation.only_computes(); }, ~std::size_t{0})
              .ends);
    }
    return *shared_accesses_;
  }

  value_use use_at(u32 at, u32 read) const {
    const operation& user = code_[at].operation;
    if (user.is(operation_kind::store, operation_kind::reduction)) {
      if (user.space == state_space::parameter || user.space == state_space::local) return value_use::polls;
      return (user.space == state_space::global || user.is_volatile) && !code_[at].is_guarded()
                 ? value_use::data
                 : value_use::decides;
    }
    if (user.is(operation_kind::call)) return value_use::polls;
    if (!user.is(operation_kind::branch, operation_kind::leave)) return value_use::decides;
    const u32 target = user.is(operation_kind::branch) ? code_[at].flow->targets[0] : ~u32{0};
    const bool ends_a_loop = std::ranges::any_of(flow_.loops, [&](const flow_graph::loop& each) {
      return each.first <= std::min(at, read) && std::max(at, read) <= each.last &&
             (target <= read || target > each.last);
    });
    return ends_a_loop ? value_use::polls : value_use::decides;
  }

  const flow_graph& flow_;
  std::span<const instruction> code_;
  mutable std::optional<std::map<const ptx::variable*, std::set<u32>>> shared_accesses_;
};

}  // namespace

void find_value_uses(const routine& function, std::span<instruction> code) {
  // Another function can return a register without naming it.
  const bool may_give_hints =
      function.function->is_kernel && std::ranges::any_of(code, [](const instruction& each) {
        return each.operation.is(operation_kind::prefetch);
      });
  const use_finder finder(*function.flow);
  std::vector<const ptx::operand*> polled;
  for (u32 at = 0; at < code.size(); ++at) {
    instruction& read = code[at];
    const operation& does = read.operation;
    if (!read.flow || !does.is_strong || !does.is(operation_kind::load, operation_kind::atomic)) continue;
    const auto [use, is_used] = finder.use_of(at);
    read.gives_data = use == value_use::data && is_used;
    if (does.is_volatile || does.is(operation_kind::atomic)) {
      read.use = use;
      if (use == value_use::polls) polled.push_back(&read.source->operands[1]);
    } else if (may_give_hints && does.is_relaxed && finder.only_gives_hints(at)) {
      read.use = value_use::hints;
    }
  }
  // A compiler often puts a loop's first look before the loop.
  for (instruction& read : code) {
    const auto is_its_place = [&](const ptx::operand* each) { return *each == read.source->operands[1]; };
    if (read.use == value_use::decides && std::ranges::any_of(polled, is_its_place))
      read.use = value_use::polls;
  }
}

}  // namespace checker::machine
