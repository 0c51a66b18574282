#include "machine/scheduling/admission.hpp"

#include <algorithm>
#include <numeric>

namespace checker::machine {
namespace {

/// Clusters that take short turns start only while fewer warps than this are busy, which keeps their registers in
/// the host's cache. More start, up to what the SMs hold, when those wait or take long.
constexpr u64 busy_warps_wanted = 32;
constexpr int rounds_before_another_block = 64;

/// Clusters that run ahead must be many, to share out evenly. The number of jobs has no say, as the schedule would
/// then depend on it.
constexpr u64 busy_clusters_wanted_ahead = 256;
constexpr u64 most_register_bytes_ahead = u64{256} << 20;

/// A GPU also fails a request when it has more urgent work for the SM.
constexpr u64 requests_per_early_failure = 8;

/// How many clusters run at once if they may cancel the others. A grid of a test's size would start all at once, and then no request
/// would ever succeed. At least two run together where that leaves any to cancel, since one alone would hide the races between their work.
u64 usual_resident_count(u64 clusters) { return clusters <= 2 ? 1 : std::max<u64>(2, clusters / 3); }

}  // namespace

std::optional<int> sm_table::claim_one(device_model::footprint block) {
  load* best = nullptr;
  for (load& each : loads_) {
    const bool fits = each.blocks < model_.max_blocks_per_sm() &&
                      each.warps + block.warps <= model_.warps_per_sm() &&
                      each.registers + block.registers <= device_model::registers_per_sm &&
                      each.shared + block.shared <= static_cast<u64>(model_.shared_per_sm());
    if (fits && (best == nullptr || each.warps < best->warps)) best = &each;
  }
  if (best == nullptr) return std::nullopt;
  *best = {best->blocks + 1, best->warps + block.warps, best->shared + block.shared,
           best->registers + block.registers};
  return static_cast<int>(best - loads_.data());
}

std::vector<int> sm_table::claim(device_model::footprint block, u64 blocks) {
  std::vector<int> sms;
  while (sms.size() < blocks) {
    const std::optional<int> sm = claim_one(block);
    if (!sm) {
      vacate(block, sms);
      return {};
    }
    sms.push_back(*sm);
  }
  return sms;
}

void sm_table::vacate(device_model::footprint block, const std::vector<int>& sms) {
  for (const int sm : sms) {
    load& each = loads_[sm];
    each = {each.blocks - 1, each.warps - block.warps, each.shared - block.shared,
            each.registers - block.registers};
  }
}

admission::admission(launch& l, sm_table& sms, u64 seed)
    : launch_(l),
      sms_(sms),
      footprint_(l.world.model.footprint_of(
          l.block.volume(), l.program.static_shared_bytes + l.dynamic_shared_bytes, l.registers_per_thread)),
      cluster_count_(l.grid.volume() / l.cluster.volume()) {
  if (!l.program.cancels_clusters || l.grid_workspace != 0) return;
  most_resident_ = usual_resident_count(cluster_count_);
  if (seed == 0) return;
  early_failures_.emplace(seed);
  most_resident_ = 1 + early_failures_->below(2 * most_resident_);
}

bool admission::wants_more(bool runs_ahead) const {
  if (resident.size() >= most_resident_ && !is_hurried_) return false;
  if (is_hurried_ || busy_warps_ < busy_warps_wanted || resident.size() < 2 ||
      rounds_since_start_ > rounds_before_another_block)
    return true;
  const u64 register_bytes = busy_warps_ * launch_.program.register_count * warp_size * sizeof(u64);
  return runs_ahead && busy_clusters_ < busy_clusters_wanted_ahead &&
         register_bytes < most_register_bytes_ahead;
}

bool admission::admit_one(random_stream& random) {
  const u64 blocks = launch_.cluster.volume();
  std::vector<int> sms = sms_.claim(footprint_, blocks);
  if (sms.empty()) return false;

  // The order is shuffled only within a wave that fits at once. GPUs start blocks roughly in order, and
  // scans such as CUB's wait on lower blocks. CUB also relies on a cancelled block coming after all that have started.
  if (launch_.program.cancels_clusters) wave_ = {admitted_};
  if (wave_.empty()) {
    const device_model& model = launch_.world.model;
    wave_.resize(std::min(static_cast<u64>(model.sms) * model.blocks_per_sm(footprint_) / blocks, queued()));
    std::iota(wave_.begin(), wave_.end(), admitted_);
    shuffle(wave_, random);
  }
  const cluster& c =
      resident.emplace_back(launch_, launch_.clusters_in_grid().point(wave_.back()), std::move(sms));
  wave_.pop_back();
  ++admitted_;
  if (observer* events = launch_.world.events) events->cluster_admitted(c);

  busy_warps_ += footprint_.warps * blocks;
  ++busy_clusters_;
  rounds_since_start_ = 0;
  return true;
}

u64 admission::admit(random_stream& random, bool runs_ahead) {
  const u64 before = admitted_;
  ++rounds_since_start_;
  while (queued() != 0 && wants_more(runs_ahead) && admit_one(random)) {
  }
  busy_warps_ = busy_clusters_ = 0;
  return admitted_ - before;
}

std::optional<extent> admission::cancel_for(cluster& asking) {
  // All blocks of a cooperative launch count as started. A cluster's later requests fail too, since it may have made several before it
  // reads the first answer.
  asking.has_failed_to_cancel = asking.has_failed_to_cancel || queued() == 0 || launch_.grid_workspace != 0 ||
                                (early_failures_ && early_failures_->below(requests_per_early_failure) == 0);
  if (asking.has_failed_to_cancel) return std::nullopt;
  extent first_block = launch_.clusters_in_grid().point(admitted_++);
  for (int axis = 0; axis < 3; ++axis) first_block[axis] *= launch_.cluster[axis];
  asking.activity.triggered_blocks += launch_.cluster.volume();
  ++asking.activity.changes;
  return first_block;
}

void admission::note_busy(const cluster& c) {
  busy_warps_ += c.live_threads / warp_size + 1;
  ++busy_clusters_;
}

void admission::retire(const cluster& c) {
  if (observer* events = launch_.world.events) events->cluster_retired(c);
  sms_.vacate(footprint_, c.sms);
}

}  // namespace checker::machine
