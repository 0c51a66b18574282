// Dense vector clocks, written straight from the manual's rules. They are slow and plain, and the analysis must agree with them.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "machine/grid.hpp"

namespace test {

using namespace checker::machine;

constexpr int blocks = 4;
constexpr int cluster_size = 2;
/// The last warp is short.
constexpr int block_size = 70;
constexpr int launch_threads = blocks * block_size;
constexpr int most_launches = 3;
constexpr int threads = most_launches * launch_threads;

using dense_clock = std::array<u32, threads>;

inline void join(dense_clock& into, const dense_clock& other) {
  std::ranges::transform(into, other, into.begin(), std::ranges::max);
}

inline bool reaches(memory_scope scope, int a, int b) {
  const int span = scope == memory_scope::block     ? block_size
                   : scope == memory_scope::cluster ? cluster_size * block_size
                                                    : threads;
  return a / span == b / span;
}

class dense_clocks : public observer {
 public:
  dense_clocks() {
    for (int i = 0; i < threads; ++i) threads_[i].now[i] = 1;
  }

  /// Their addresses, whichever block's memory they are in.
  std::set<u64> racy_bytes;

  /// Launches run one after another, but a launch knows only of the one that it `follows`, which may be none.
  void start_launch(int number, std::optional<int> follows) {
    launch_ = number;
    dense_clock before{};
    for (int i = 0; follows && i < launch_threads; ++i)
      join(before, threads_[*follows * launch_threads + i].now);
    for (int i = 0; i < launch_threads; ++i) join(threads_[number * launch_threads + i].now, before);
  }

  void accessed(warp& w, lane_mask lanes, const memory_access& what, const per_lane<u64>& addresses,
                [[maybe_unused]] per_lane<std::byte*>* contents) override {
    if (window::contains(window::parameter, addresses[first_lane(lanes)])) return;
    for_each_lane(lanes, [&](int lane) {
      what.ordering.order == memory_order::weak
          ? use_data(id_of(w, lane), addresses[lane], what.bytes, what.kind == access_kind::store, false)
          : use_flag(id_of(w, lane), what, addresses[lane]);
    });
  }

  void copy_issued(const copy_event& copy) override {
    use_data(id_of(*copy.issuer, copy.lane), copy.destination, copy.bytes, true, true);
  }

  void synchronised(const warp& w, lane_mask lanes, const sync_event& event) override {
    dense_clock met{};
    const std::pair barrier(static_cast<int>(w.block.index[0]), event.object);
    const int cluster = barrier.first / cluster_size;
    for_each_lane(lanes, [&](int lane) {
      const int id = id_of(w, lane);
      if (event.kind == sync_kind::group_wait) finish_copies(id);
      if (event.kind == sync_kind::fence) fence(id, event.ordering);
      if (event.kind == sync_kind::warp_barrier) join(met, publish(id));
      if (event.kind == sync_kind::barrier_arrive) join(arrived_[barrier], publish(id));
      if (event.kind == sync_kind::barrier_leave) join(threads_[id].now, passed_[barrier]);
      if (event.kind == sync_kind::cluster_arrive) join(arrived_[{cluster, 16}], publish(id));
      if (event.kind == sync_kind::cluster_leave) join(threads_[id].now, passed_[{cluster, 16}]);
    });
    for_each_lane(lanes, [&](int lane) { join(threads_[id_of(w, lane)].now, met); });
  }

  void barrier_completed(const block& b, u32 id) override { complete({b.index[0], id}); }
  void cluster_barrier_completed(const cluster& c) override { complete({c.index[0], 16}); }

 private:
  struct release {
    int thread;
    memory_scope scope;
    dense_clock known;
  };
  struct past_access {
    int thread;
    u32 time;
    bool writes;
  };
  struct thread {
    dense_clock now{};
    std::vector<past_access*> copies;
    std::vector<release> fences;
    std::vector<release> observed;
    /// By flag. Each later strong write of that flag by the thread completes a release pattern.
    std::map<u64, std::vector<release>> released;
  };

  int id_of(const warp& w, int lane) const {
    return launch_ * launch_threads + static_cast<int>(w.block.index[0]) * block_size + w.index * warp_size +
           lane;
  }
  void complete(std::pair<int, u64> barrier) { passed_[barrier] = std::exchange(arrived_[barrier], {}); }

  dense_clock publish(int id) {
    const dense_clock known = threads_[id].now;
    ++threads_[id].now[id];
    return known;
  }

  void acquire(int id, const std::vector<release>& releases, memory_scope scope) {
    for (const release& each : releases) {
      if (reaches(scope, id, each.thread) && reaches(each.scope, id, each.thread))
        join(threads_[id].now, each.known);
    }
  }

  void fence(int id, ordering how) {
    if (how.acquires()) acquire(id, threads_[id].observed, how.scope);
    if (how.releases()) threads_[id].fences.push_back({id, how.scope, publish(id)});
  }

  void use_flag(int id, const memory_access& what, u64 address) {
    std::vector<release>& carried = flags_[address];
    thread& self = threads_[id];
    if (what.kind == access_kind::load || what.kind == access_kind::atomic) {
      self.observed.insert(self.observed.end(), carried.begin(), carried.end());
      if (what.ordering.acquires()) acquire(id, carried, what.ordering.scope);
    }
    if (what.kind == access_kind::load) return;
    if (what.kind == access_kind::store) carried.clear();
    std::vector<release>& own = self.released[address];
    if (what.ordering.releases()) own.push_back({id, what.ordering.scope, publish(id)});
    carried.insert(carried.end(), own.begin(), own.end());
    carried.insert(carried.end(), self.fences.begin(), self.fences.end());
  }

  /// Nobody knows of a copy until its own thread has waited for it.
  void use_data(int id, u64 start, u64 bytes, bool writes, bool is_copy) {
    const int owner = start < window::global ? id / block_size : 0;
    for (u64 at = start; at < start + bytes; ++at) {
      std::deque<past_access>& earlier = data_[{owner, at}];
      for (const past_access& each : earlier) {
        if ((writes || each.writes) && threads_[id].now[each.thread] < each.time) racy_bytes.insert(at);
      }
      earlier.push_back({id, is_copy ? ~u32{0} : threads_[id].now[id], writes});
      if (is_copy) threads_[id].copies.push_back(&earlier.back());
    }
  }

  void finish_copies(int id) {
    for (past_access* each : std::exchange(threads_[id].copies, {})) each->time = threads_[id].now[id];
  }

  int launch_ = 0;
  std::vector<thread> threads_ = std::vector<thread>(threads);
  std::map<std::pair<int, u64>, dense_clock> arrived_, passed_;
  std::map<u64, std::vector<release>> flags_;
  std::map<std::pair<int, u64>, std::deque<past_access>> data_;
};

}  // namespace test
