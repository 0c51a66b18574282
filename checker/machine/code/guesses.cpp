#include "machine/code/guesses.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

/// One guess is as good as any other if the loop goes on until it succeeds, and if a swap's answer replaces all that came from a wrong guess.
class guess_test {
 public:
  /// The swaps come after the load, and have its address.
  guess_test(const flow_graph& flow, u32 load, std::span<const u32> swaps)
      : flow_(flow), load_(load), swaps_(swaps) {
    const auto computes = [&](u32 at) { return flow.code[at].operation.only_computes(); };
    guess_ = flow.follow_all({&load, 1}, computes);
    answer_ = flow.follow_all(
        swaps, [&](u32 at) { return computes(at) && (at > swaps[0] || is_in_retry_loop(at)); });
  }

  bool passes() const {
    const auto is_allowed = [&](u32 at) { return may_use_guess(at); };
    return guess_.is_whole && guess_.names.contains(name_of(flow_.code[swaps_[0]].flow->inputs[0])) &&
           std::ranges::all_of(guess_.steps, is_allowed) && std::ranges::all_of(guess_.ends, is_allowed) &&
           std::ranges::none_of(
               flow_.loops, [&](flow_graph::loop each) { return is_retry_loop(each) && may_give_up(each); });
  }

 private:
  bool is_retry_loop(flow_graph::loop which) const {
    return load_ < which.first &&
           std::ranges::any_of(swaps_, [&](u32 each) { return which.first <= each && each <= which.last; });
  }

  bool is_in_retry_loop(u32 at) const {
    return std::ranges::any_of(flow_.loops, [&](flow_graph::loop each) {
      return each.first <= at && at <= each.last && is_retry_loop(each);
    });
  }

  bool may_use_guess(u32 at) const {
    const instruction& user = flow_.code[at];
    const bool only_tests = user.operation.is(operation_kind::branch, operation_kind::leave) ||
                            (user.operation.only_computes() && user.flow->outputs.empty());
    if (at < swaps_[0] && !only_tests && !user.operation.only_computes()) return false;
    bool is_replaced = true;
    user.for_each_read([&](u32 name) {
      is_replaced = is_replaced && (!guess_.names.contains(name) || answer_.names.contains(name));
    });
    // A compiler often puts the first round before the loop.
    const bool is_of_first_round = !is_in_retry_loop(at) && (at <= swaps_[0] || only_tests);
    return is_replaced || is_of_first_round || user.operation.is(operation_kind::move);
  }

  /// The names that may change from round to round, and that neither the guess nor an answer has set before the first.
  std::set<u32> counters_of(flow_graph::loop which) const {
    std::set<u32> changed, counters;
    for (u32 at = which.first; at <= which.last; ++at)
      flow_.code[at].for_each_write([&](u32 name) { changed.insert(name); });
    for (u32 at = 0; at < which.first; ++at) {
      if (at == load_ || guess_.steps.contains(at) || answer_.steps.contains(at) ||
          std::ranges::count(swaps_, at) != 0)
        continue;
      flow_.code[at].for_each_write([&](u32 name) {
        if (changed.contains(name)) counters.insert(name);
      });
    }
    return counters;
  }

  /// Whether a count of tries can end it.
  bool may_give_up(flow_graph::loop which) const {
    const std::set<u32> counters = counters_of(which);
    std::vector<u32> readers;
    for (u32 at = which.first; at <= which.last; ++at) {
      flow_.code[at].for_each_read([&](u32 name) {
        if (counters.contains(name) && flow_.code[at].operation.only_computes()) readers.push_back(at);
      });
    }
    const forward_slice counts =
        flow_.follow_all(readers, [&](u32 at) { return flow_.code[at].operation.only_computes(); });
    return std::ranges::any_of(counts.ends, [&](u32 at) {
      const instruction& user = flow_.code[at];
      const bool may_end = user.operation.is(operation_kind::leave) ||
                           (user.operation.is(operation_kind::branch) &&
                            (at == which.last || user.flow->targets[0] > which.last));
      return may_end && which.first <= at && at <= which.last;
    });
  }

  const flow_graph& flow_;
  u32 load_;
  std::span<const u32> swaps_;
  forward_slice guess_;
  forward_slice answer_;
};

}  // namespace

void find_guesses(const flow_graph& flow, std::span<instruction> code) {
  std::vector<u32> swaps;
  for (u32 at = 0; at < code.size(); ++at) {
    if (code[at].flow && code[at].operation.update == update_kind::compare_and_swap &&
        code[at].use == value_use::polls)
      swaps.push_back(at);
  }
  for (u32 at = 0; !swaps.empty() && at < swaps.back(); ++at) {
    instruction& load = code[at];
    if (!load.flow || !load.operation.is(operation_kind::load) || !load.operation.is_plain) continue;
    std::vector<u32> its_swaps;
    std::ranges::copy_if(swaps, std::back_inserter(its_swaps), [&](u32 each) {
      return each > at && code[each].source->operands[1] == load.source->operands[1];
    });
    load.is_guess = !its_swaps.empty() && guess_test(flow, at, its_swaps).passes();
  }
}

}  // namespace checker::machine
