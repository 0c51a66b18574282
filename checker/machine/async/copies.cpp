#include "machine/async/copies.hpp"

#include <algorithm>

#include "machine/grid.hpp"
#include "machine/memory/store_buffer.hpp"

namespace checker::machine {
namespace {

/// Older groups land unasked, so that a thread that never waits for them does not take unbounded memory.
constexpr u64 most_groups_in_flight = 256;

}  // namespace

void pending_copy::read_source(std::byte* to) const {
  store_buffer* stores = what.issuer->block.cluster.stores;
  if (route) return route->gather(to, stores);
  if (stores != nullptr && source.owner != nullptr) return stores->read(to, source.data, what.source_bytes);
  std::copy_n(source.data, what.source_bytes, to);
}

void pending_copy::release_source() {
  if (!staged.empty()) return;
  staged.resize(what.source_bytes);
  read_source(staged.data());
  source = {staged.data(), nullptr};
}

void pending_copy::land() {
  store_buffer* stores = what.issuer->block.cluster.stores;
  if (route) {
    release_source();
    route->scatter(staged.data(), stores, reduce);
  } else if (reduce) {
    if (source.owner != nullptr) release_source();
    reduce(destination.data, source.data, what.bytes);
  } else if (stores != nullptr && destination.owner != nullptr) {
    release_source();
    staged.resize(what.bytes);
    stores->write(destination.data, staged.data(), what.bytes);
  } else {
    read_source(destination.data);
    std::fill(destination.data + what.source_bytes, destination.data + what.bytes, std::byte{0});
  }
  ++what.issuer->activity.changes;
}

void copy_queue::issue(pending_copy copy) { copies_.push_back(std::move(copy)); }

void copy_queue::commit() {
  group_ends_.push_back(issued());
  wait(most_groups_in_flight);
}

void copy_queue::land_first(u64 count) {
  for (; landed_ < count; ++landed_) {
    copies_.front().land();
    copies_.pop_front();
  }
}

void copy_queue::wait(u64 groups) {
  if (group_ends_.size() <= groups) return;
  const auto kept = group_ends_.end() - static_cast<std::ptrdiff_t>(groups);
  land_first(*std::prev(kept));
  group_ends_.erase(group_ends_.begin(), kept);
}

void copy_queue::wait_for_reads(u64 groups) {
  if (group_ends_.size() <= groups) return;
  auto copy = copies_.begin();
  for (u64 i = landed_; i < group_ends_[group_ends_.size() - groups - 1]; ++i) (copy++)->release_source();
}

void land_copies_on(cluster& c, u64 barrier_address) {
  const auto due = c.jobs.extract(barrier_address);
  if (due.empty()) return;
  for (const auto& job : due.mapped()) job();
}

void land_all_copies(cluster& c) {
  while (!c.jobs.empty()) land_copies_on(c, c.jobs.begin()->first);
  for (block& b : c.blocks) {
    for (warp& w : b.warps) {
      for_each_lane(w.has_copies() ? all_lanes : 0, [&](int lane) {
        for (copy_queue* queue : {&w.copies(lane).plain, &w.copies(lane).bulk})
          queue->land_first(queue->issued());
      });
    }
  }
}

}  // namespace checker::machine
