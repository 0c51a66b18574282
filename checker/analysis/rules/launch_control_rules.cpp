#include "analysis/rules/launch_control_rules.hpp"

#include <fmt/core.h>

#include "machine/memory/addressing.hpp"

namespace checker::analysis {

void launch_control_rules::on_request(const machine::warp& w, const record& request,
                                      const machine::cancel_event& event) {
  launch_control_state& state = state_of(w.block.cluster).launch_control;
  if (const auto seen = state.failures_seen.find(w.block.rank); seen != state.failures_seen.end()) {
    out_.add(report::kind::launch_control_misuse, seen->second, request, []() -> wording {
      return {"a block tries to cancel a cluster after it has seen such a request fail, which is undefined",
              "make no more requests in a block once one has failed", "sees the failure", "makes a request"};
    });
  }
  for (auto& [index, earlier] : state.unread) {
    if (earlier.address == event.address && !earlier.next_request) earlier.next_request = request;
  }
  if (event.answer.has_succeeded()) state.unread[event.answer.first_block] = {request, event.address};
}

void launch_control_rules::on_use(const machine::warp& w, lane_mask lanes,
                                  const machine::cancel_event& event) {
  const record here = threads_of(w).now(past_.site_of(w, machine::first_lane(lanes)), lanes);
  if (event.action == machine::cancel_action::request) return on_request(w, here, event);
  launch_control_state& state = state_of(w.block.cluster).launch_control;
  if (event.answer.has_succeeded()) state.unread.erase(event.answer.first_block);
  if (event.answer.outcome == machine::cancel_answer::outcomes::failed &&
      event.action == machine::cancel_action::read_outcome)
    state.failures_seen.try_emplace(w.block.rank, here);
}

void launch_control_rules::on_cluster_end(const machine::cluster& c) {
  for (const auto& [index, answer] : state_of(c).launch_control.unread) {
    const auto explain = [&, &index = index, &answer = answer]() -> wording {
      return {
          fmt::format(
              "the answer {} {}, so nobody does the work of the block ({}, {}, {}), which was cancelled",
              machine::describe_address(c.launch.world, &c.launch, answer.address),
              answer.next_request ? "is overwritten before it is read" : "is never read", index[0], index[1],
              index[2]),
          "wait for each answer and read it, before the next request to its place and before the block exits",
          "makes the request", "makes the next request"};
    };
    answer.next_request
        ? out_.add(report::kind::launch_control_misuse, answer.request, answer.next_request, explain)
        : out_.add(report::kind::launch_control_misuse, {}, answer.request, explain);
  }
}

}  // namespace checker::analysis
