// Barriers, fences, dependent launch and sleep.
#include <fmt/core.h>

#include "machine/instructions/access.hpp"
#include "machine/instructions/collectives.hpp"
#include "machine/instructions/tensor_copies.hpp"
#include "machine/sync/barriers.hpp"

namespace checker::machine {
namespace {

action cluster_barrier(decoder& d) {
  if (d.take("wait")) {
    d.take("acquire");
    return wait_at_cluster_barrier;
  }
  d.require(d.take("arrive"));
  return [how = d.take_ordering({memory_order::release, memory_scope::cluster})](warp& w, lane_mask lanes) {
    arrive_at_cluster_barrier(w, lanes, how);
  };
}

action barrier(decoder& d) {
  if (d.take("warp")) return warp_barrier(d);
  const bool aligned = d.take("aligned") || d.source.opcode == "bar";
  if (d.take("cluster")) return cluster_barrier(d);
  d.take("cta");

  // {result,} id {, threads} {, vote}
  const auto what = std::make_shared<barrier_meeting>();
  const bool reduces = d.take("red");
  what->mode = static_cast<barrier_mode>(reduces ? 2 + d.take_one({"popc", "and", "or"})
                                                 : d.take_one({"arrive", "sync"}));
  what->kind = static_cast<u64>(what->mode);
  const std::size_t id_operand = reduces ? 1 : 0;
  what->aligned = aligned;
  what->has_count = d.operand_count() == (reduces ? 4 : 2);
  what->inputs[0] = what->has_count ? d.input(id_operand + 1) : d.linker.literal(0);
  if (reduces) {
    what->input_predicate = d.predicate_input(d.operand_count() - 1);
    if (d.take_type().is_predicate()) {
      what->result_predicate = d.predicate_output(0);
    } else {
      what->result = d.output(0);
    }
  }
  what->hold = [](warp& w, lane_mask lanes) {
    arrive_at_barrier(w, lanes, static_cast<u32>(meeting_input(w, first_lane(lanes), 0)));
  };

  return [what, id = d.input(id_operand)](warp& w, lane_mask lanes) {
    per_lane<u64> terms;
    for_each_lane(lanes, [&](int lane) {
      const auto number = static_cast<u32>(w.values(id)[lane]);
      if (number >= w.block.barriers.size()) {
        raise_fault(w, lane, "barrier-misuse", fmt::format("names barrier {}", number),
                    fmt::format("a block has no barrier {}; a GPU would use barrier {} without a word",
                                number, number % 16),
                    "use ids from 1 to 15, and leave 0 to __syncthreads");
      }
      terms[lane] = u64{number} << 32 | all_lanes;
    });
    attend(w, lanes, *what, terms);
  };
}

action fence(decoder& d) {
  const bool is_membar = d.source.opcode == "membar";
  if (d.has("sync_restrict::read")) d.unsupported("a fence that releases only reads is not simulated");
  const bool is_for_shared =
      d.take_any({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"}).has_value();
  sync_event event{sync_kind::fence};
  if (d.take("proxy")) {
    if (d.take("tensormap::generic")) return tensor_map_fence(d);
    if (!d.take("alias")) {
      d.take_one({"async", "async::generic"});
      event.kind = d.take("sync_restrict::shared::cluster::read") ? sync_kind::proxy_fence_of_reads
                                                                  : sync_kind::proxy_fence;
      event.object = static_cast<u64>(is_for_shared ? ptx::state_space::shared : d.take_space());
    } else if (!d.has("acquire") && !d.has("release")) {
      // Memory with two addresses is checked as one. But a cluster that runs ahead buffers its stores under the address that it used.
      d.communicates();
      return no_effect();
    }
  }
  if (d.take("mbarrier_init")) event.kind = sync_kind::init_fence;
  d.take("gl");
  event.ordering =
      d.take_ordering({is_membar ? memory_order::seq_cst : memory_order::acq_rel, memory_scope::device});
  // It may acquire, and a race that is checked after the time slice is explained by what the thread knows then.
  if (event.kind == sync_kind::fence && event.ordering.scope >= memory_scope::device) d.communicates();
  return [event](warp& w, lane_mask lanes) {
    fence_host(event.ordering);
    w.announce(lanes, event);
  };
}

action dependency(decoder& d) {
  if (d.take("launch_dependents")) {
    return [](warp& w, lane_mask lanes) {
      w.announce(lanes, {sync_kind::dependency_trigger});
      trigger_dependents(w, lanes);
    };
  }
  d.require(d.take("wait"));
  return [](warp& w, lane_mask lanes) {
    w.launch.prerequisites_done ? w.announce(lanes, {sync_kind::dependency_leave})
                                : w.suspend(lanes, wait_reason::dependency);
  };
}

action sleep(decoder& d) {
  constexpr u32 longest_nanoseconds = 1'000'000;
  d.take_type();
  return [=, time = d.input(0)](warp& w, lane_mask lanes) {
    w.sleep(std::min(static_cast<u32>(w.values(time)[first_lane(lanes)]), longest_nanoseconds));
  };
}

action set_register_count(decoder& d) {
  const bool grows = d.take_one({"inc", "dec"}) == 0;
  d.take_type();
  d.linker.result.sets_register_count = true;
  const auto what = std::make_shared<meeting>();
  what->kind = std::bit_cast<u64>(&d.source);
  what->hold = [grows, count = static_cast<int>(d.immediate(0))](warp& w, lane_mask) {
    w.block.pool_of_registers->request(w, count, grows);
  };
  d.require(d.take("sync") && d.take("aligned"));
  return [what](warp& w, lane_mask lanes) {
    per_lane<u64> whole_warp;
    whole_warp.fill(all_lanes);
    if (w.block.pool_of_registers) attend(w, lanes, *what, whole_warp);
  };
}

constexpr family synchronisation_table[] = {{"bar", barrier},
                                            {"barrier", barrier},
                                            {"fence", fence},
                                            {"membar", fence},
                                            {"griddepcontrol", dependency},
                                            {"nanosleep", sleep},
                                            {"setmaxnreg", set_register_count}};

}  // namespace

family_list synchronisation_families() { return synchronisation_table; }

}  // namespace checker::machine
