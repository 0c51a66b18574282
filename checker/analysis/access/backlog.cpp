#include "analysis/access/backlog.hpp"

namespace checker::analysis {
namespace {

/// A time slice's own findings come first, then those of each run in its journal.
u64 place_in_batch(u64 slice) { return slice << 32; }
u64 place_in_batch(u64 slice, u32 run) { return place_in_batch(slice) + 1 + run; }

}  // namespace

void backlog::batch_starting(std::size_t slices) {
  slice_count_ = slices;
  if (slices_.size() < slices) slices_.resize(slices);
  stores_.resize(slices);
  parts_.resize(machine::part_count);
}

void backlog::slice_starting(const machine::cluster& running, std::size_t place) {
  cluster_state& c = state_of(running);
  stores_[place] = running.stores;
  if (!slices_[place]) slices_[place] = std::make_unique<slice>();
  slice& own = *slices_[place];
  own.cluster = &c;
  own.accesses.begin(c, memory_);
  c.journal = &own.accesses;
  own.found.move_to(place_in_batch(place));
  own.found.open();
}

void backlog::slice_ended(cluster_state& c) {
  c.journal = nullptr;
  findings::drafts::close();
}

machine::part_set backlog::parts_behind() const {
  machine::part_set parts;
  for (const auto& each : slices()) parts |= each->accesses.parts();
  return parts;
}

void backlog::catch_up(std::size_t part) {
  findings::drafts& found = parts_[part].found;
  found.open();
  for (std::size_t place = 0; place < slice_count_; ++place) {
    batch_stores so_far{memory_, std::span(stores_).first(place + 1), 0};
    slices_[place]->accesses.for_each_in(part, past_,
                                         [&](const access_run& each, u32 number, current_access now) {
                                           found.move_to(place_in_batch(place, number));
                                           so_far.access_bytes = each.bytes;
                                           now.batch = &so_far;
                                           places_.check_run(each, now);
                                         });
  }
  findings::drafts::close();
}

void backlog::batch_ended() {
  std::vector<findings::drafts*> all;
  for (const auto& each : slices()) {
    all.push_back(&each->found);
    each->cluster->tell_task();
  }
  for (part& each : parts_) all.push_back(&each.found);
  out_.publish(all);
}

}  // namespace checker::analysis
