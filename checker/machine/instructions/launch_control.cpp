// Cluster launch control: a running cluster cancels one that has yet to start, and does its work.
#include "machine/instructions/async_copies.hpp"
#include "machine/instructions/families.hpp"
#include "machine/instructions/mbarriers.hpp"
#include "machine/scheduling/admission.hpp"

namespace checker::machine {
namespace {

constexpr u32 answer_bytes = sizeof(cancel_answer);

void tell_of_cancel(warp& w, lane_mask lanes, const cancel_event& event) {
  if (w.world.events != nullptr) w.world.events->used_launch_control(w, lanes, event);
}

cancel_answer answer_for(cluster& asking) {
  const std::optional<extent> cancelled = asking.launch.admission->cancel_for(asking);
  return cancelled ? cancel_answer{*cancelled, cancel_answer::outcomes::succeeded} : cancel_answer{};
}

action try_cancel(decoder& d) {
  d.require(d.take("async") && d.take("mbarrier::complete_tx::bytes") && d.take_type().bits == 128);
  d.linker.result.cancels_clusters = d.linker.result.uses_async_proxy = true;
  // It takes from the launch's queue, which all clusters share.
  d.communicates();
  const ptx::state_space space = d.take_space();
  return [to_all = d.take("multicast::cluster::all"), to = d.address(0, space), on = d.address(1, space)](
             warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u64 place = to.generic(w, lane), barrier = on.generic(w, lane);
      // Generic addresses too must be in the thread's own block.
      locate_range(w, lane, ptx::state_space::shared, place, answer_bytes, answer_bytes, true);
      locate_range(w, lane, ptx::state_space::shared, barrier, sizeof(mbarrier), sizeof(mbarrier), true);
      const cancel_answer answer = answer_for(w.block.cluster);
      tell_of_cancel(w, lane_bit(lane), {cancel_action::request, answer, place});
      for (const block& target : w.block.cluster.blocks) {
        if (!to_all && &target != &w.block) continue;
        copy_event what{&w, lane, in_block(place, target.rank), 0, answer_bytes, 0, true};
        what.barrier = in_block(barrier, target.rank);
        what.is_answer = true;
        send_bytes(w, what, std::as_bytes(std::span(&answer, 1)));
      }
      w.offer_turn();
    });
  };
}

/// Calls `use(warp, lanes, answer)` for each set of lanes that hold the same answer in operand 1.
template <class Use>
action with_answer(decoder& d, cancel_action question, const Use& use) {
  d.require(d.take("b128"));
  return [=, halves = d.wide_register(d.operand(1), false)](warp& w, lane_mask lanes) {
    const auto bits_of = [&](int lane) {
      return std::array{w.values(halves[0])[lane], w.values(halves[1])[lane]};
    };
    while (lanes != 0) {
      const auto bits = bits_of(first_lane(lanes));
      lane_mask alike = 0;
      for_each_lane(lanes, [&](int lane) { alike |= bits_of(lane) == bits ? lane_bit(lane) : 0; });
      lanes &= ~alike;
      const auto answer = std::bit_cast<cancel_answer>(bits);
      use(w, alike, answer);
      tell_of_cancel(w, alike, {question, answer});
    }
  };
}

action query_outcome(decoder& d) {
  d.require(d.take("pred"));
  return with_answer(d, cancel_action::read_outcome,
                     [result = d.predicate_output(0)](warp& w, lane_mask lanes, const cancel_answer& answer) {
                       w.set(result, lanes, answer.has_succeeded() ? all_lanes : 0);
                     });
}

action query_index(decoder& d) {
  const auto only_axis = d.take_any({"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z"});
  d.require(d.take("b32") && (only_axis || (d.take("get_first_ctaid") && d.take("v4"))));
  d.require(d.parts(0).size() == (only_axis ? 1 : 4));
  std::vector<reg> results;
  for (const ptx::operand& each : d.parts(0)) results.push_back(d.output(each));
  const std::size_t first_axis = only_axis.value_or(0);
  return with_answer(
      d, cancel_action::read_index, [=](warp& w, lane_mask lanes, const cancel_answer& answer) {
        for (std::size_t i = 0; i < results.size(); ++i) {
          const std::size_t axis = first_axis + i;
          const u32 value =
              answer.has_succeeded() && axis < answer.first_block.size() ? answer.first_block[axis] : 0;
          for_each_lane(lanes, [&](int lane) { w.values(results[i])[lane] = value; });
        }
      });
}

action any_launch_control(decoder& d) {
  if (d.take_one({"try_cancel", "query_cancel"}) == 0) return try_cancel(d);
  return d.take("is_canceled") ? query_outcome(d) : query_index(d);
}

constexpr family launch_control_table[] = {{"clusterlaunchcontrol", any_launch_control}};

}  // namespace

family_list launch_control_families() { return launch_control_table; }

}  // namespace checker::machine
