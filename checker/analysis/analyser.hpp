// Turns the machine's events, and the order of the runtime's tasks, into findings.
#pragma once

#include <regex>

#include "analysis/access/backlog.hpp"
#include "analysis/order/host_range.hpp"
#include "analysis/order/timelines.hpp"
#include "analysis/rules/barrier_rules.hpp"
#include "analysis/rules/launch_control_rules.hpp"
#include "analysis/rules/mbarrier_rules.hpp"
#include "analysis/rules/tensor_map_rules.hpp"
#include "analysis/rules/tensor_memory_rules.hpp"
#include "analysis/rules/warpgroup_rules.hpp"
#include "analysis/undefined/undefined_values.hpp"
#include "analysis/values/forced_race.hpp"
#include "report/settings.hpp"

namespace checker::analysis {

class analyser : public machine::observer {
 public:
  analyser(machine::world& where, const report::settings& chosen, findings::sink out,
           records* common = nullptr);

  /// For an analyser with common records, and one with its own whose tasks have all finished. What the host did not know of those tasks can still race.
  void take_over(analyser& earlier);
  /// What a clock from before that says.
  clock renumbered(const clock& earlier) const { return timelines_.renumbered(earlier); }

  /// What the host's threads know to have finished, and so does whatever they submit next.
  clock host;

  /// `before` is what has finished when the task starts.
  task& start_launch(machine::launch& l, const clock& before, bool overlaps);
  /// Returns what is known after it.
  clock finish(task& done);
  clock run_host_task(const char* name, const report::submission& sent, const host::call_stack& called_from,
                      const clock& before, std::span<const host_range> ranges, u64 pool_time);
  /// A host thread's own, which work that has yet to run may race with. Returns a clock that knows of the access, and of
  /// nothing else but earlier accesses of its kind.
  clock run_host_access(u32 site, const host_range& range, bool is_in_host_function = false);

  /// Shared memory has been freed, and other processes still have it mapped. No later use of it is ordered, whatever that knows.
  void end_life(const char* name, const report::submission& sent, const host::call_stack& called_from,
                u64 physical, u64 bytes);

  host_rules& hosts() { return places_.hosts(); }
  unwritten_memory& unwritten() { return unwritten_; }

  /// The host knows of every task that has started.
  bool is_settled() { return timelines_.are_all_known_to(host); }
  /// Call it when no task is pending: if the host knows of them all, they can be forgotten. Returns whether they were.
  bool forget_if_settled();

  /// The launch has been dropped with its blocks unfinished.
  void abandon(const task& dropped);
  /// The run is about to end with blocks unfinished.
  void take_last_look(bool is_stuck);
  /// A test has ended. What the next one finds at the same lines is a finding of its own, with its own words.
  void close_findings() { out_.close(); }

  void cluster_admitted(const machine::cluster& c) override;
  void cluster_started(const machine::cluster& c) override;
  void cluster_finished(const machine::cluster& c) override;
  void cluster_retired(const machine::cluster& c) override;

  bool must_see_each_access_at_once(const machine::cluster& c) const override;
  void batch_starting(std::size_t slices) override { backlog_.batch_starting(slices); }
  void slice_starting(const machine::cluster& c, std::size_t place) override {
    backlog_.slice_starting(c, place);
  }
  void slice_ended(const machine::cluster& c) override { backlog::slice_ended(state_of(c)); }
  machine::part_set parts_behind() const override { return backlog_.parts_behind(); }
  void catch_up(std::size_t part) override { backlog_.catch_up(part); }
  void batch_ended() override { backlog_.batch_ended(); }

  void accessed(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                const machine::per_lane<u64>& addresses, machine::per_lane<std::byte*>* contents) override;
  void strayed(const machine::warp& w, int lane, u64 address, u64 bytes, bool writes) override;
  void synchronised(const machine::warp& w, lane_mask lanes, const machine::sync_event& event) override;
  void copy_issued(const machine::copy_event& copy) override;
  void tensor_copy_issued(const machine::tensor_copy_event& event) override;
  void matrix_moved(machine::warp& w, const machine::matrix_move_event& move) override {
    undefined_.on_matrix_move(w, move);
  }
  void multiplied(machine::warp& w, const machine::product_event& product) override {
    if (product.is_asynchronous) warpgroups_.on_product(w, product);
    undefined_.on_product(w, product);
  }
  void tensor_memory_changed(const machine::warp& w, const machine::tensor_allocation_event& event) override {
    tensor_memory_.on_allocation(w, event);
    undefined_values::on_tensor_allocation(w, event);
  }
  void tensor_moved(machine::warp& w, const machine::tensor_move_event& move) override {
    tensor_memory_.on_move(w, move);
    undefined_.on_tensor_move(w, move);
  }
  void tensor_work_started(machine::warp& w, int lane, const machine::tensor_work_event& work) override {
    tensor_memory_.on_work(w, lane, work);
    undefined_.on_tensor_work(w, lane, work);
  }
  void used_mbarrier(const machine::warp& w, lane_mask lanes, const machine::mbarrier_event& event) override {
    mbarriers_.on_use(w, lanes, event);
    if (event.action == machine::mbarrier_action::passed_wait) lock_rules::on_barrier(w);
  }
  void used_launch_control(machine::warp& w, lane_mask lanes, const machine::cancel_event& event) override {
    launch_control_.on_use(w, lanes, event);
    // Compilers and libraries read the index beside the outcome, and then ignore it.
    if (event.action == machine::cancel_action::read_index && !event.answer.has_succeeded())
      undefined_.on_index_of_failure(w, lanes);
  }
  void barrier_completed(const machine::block& b, u32 id) override {
    if (barriers_.on_complete(b, id))
      places_.intervals().on_barrier_of_block(state_of(b), state_of(b).barriers.named[id].result);
  }
  void cluster_barrier_completed(const machine::cluster& c) override {
    barrier_rules::on_cluster_complete(c);
  }
  void phase_completed(const machine::cluster& c, u64 address) override { mbarriers_.on_phase(c, address); }
  void shuffled(machine::warp& w, lane_mask lanes, const machine::per_lane<int>& sources) override {
    undefined_.on_shuffle(w, lanes, sources);
  }
  void executing(machine::warp& w, const machine::instruction& next) override {
    if (w.launch.program.has_warpgroup_products) warpgroups_.on_instruction(w, next);
    if (w.launch.program.uses_tensor_memory) tensor_memory_rules::on_instruction(w, next);
    if (w.is_watched) undefined_.on_instruction(w, next);
  }

 private:
  task& add_task(std::string name, const report::submission& sent, const clock& before);
  u32 add_host_actor(task& own);
  void check_copy(const machine::copy_event& copy, std::span<const machine::byte_range> sources,
                  std::span<const machine::byte_range> destinations);

  const machine::world& world_;
  std::optional<std::regex> kernel_pattern_;
  /// Null if it has common ones.
  std::unique_ptr<records> own_records_;
  records& records_;
  history& past_ = records_.past;
  findings out_;
  locations places_;
  masked_loads masked_;
  stale_values stale_;
  std::optional<forced_race> forced_;
  access_path accesses_;
  barrier_rules barriers_{past_, out_};
  mbarrier_rules mbarriers_{past_, out_, accesses_};
  warpgroup_rules warpgroups_{past_, out_, accesses_};
  tensor_map_rules maps_{past_, out_, accesses_};
  tensor_memory_rules tensor_memory_{past_, out_, accesses_};
  launch_control_rules launch_control_{past_, out_};
  unwritten_memory unwritten_;
  undefined_values undefined_{past_, out_, unwritten_};
  backlog backlog_;

  /// By first actor.
  std::map<u32, cluster_state> clusters_;
  timelines timelines_;
};

}  // namespace checker::analysis
