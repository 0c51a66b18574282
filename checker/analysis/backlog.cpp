#include "analysis/backlog.hpp"

namespace checker::analysis {
namespace {

/// A stint's own findings come first, then those of each run in its journal.
u64 place_in_batch(u64 stint) { return stint << 32; }
u64 place_in_batch(u64 stint, u32 run) { return place_in_batch(stint) + 1 + run; }

}  // namespace

void backlog::batch_starting(std::size_t stints) {
  stint_count_ = stints;
  if (stints_.size() < stints) stints_.resize(stints);
  parts_.resize(machine::part_count);
}

void backlog::stint_starting(cluster_state& c, std::size_t place) {
  if (!stints_[place]) stints_[place] = std::make_unique<stint>();
  stint& own = *stints_[place];
  own.cluster = &c;
  own.accesses.begin(c);
  c.journal = &own.accesses;
  own.found.move_to(place_in_batch(place));
  own.found.open();
}

void backlog::stint_ended(cluster_state& c) {
  c.journal = nullptr;
  findings::drafts::close();
}

machine::part_set backlog::parts_behind() const {
  machine::part_set parts;
  for (const auto& each : stints()) parts |= each->accesses.parts();
  return parts;
}

void backlog::catch_up(std::size_t part) {
  findings::drafts& found = parts_[part].found;
  found.open();
  for (std::size_t place = 0; place < stint_count_; ++place) {
    stints_[place]->accesses.for_each_in(part, past_,
                                         [&](const access_run& each, u32 number, current_access now) {
                                           found.move_to(place_in_batch(place, number));
                                           accesses_.check_run(each, now);
                                         });
  }
  findings::drafts::close();
}

void backlog::batch_ended() {
  std::vector<findings::drafts*> all;
  for (const auto& each : stints()) {
    all.push_back(&each->found);
    each->cluster->tell_task();
  }
  for (part& each : parts_) all.push_back(&each.found);
  out_.publish(all);
}

}  // namespace checker::analysis
