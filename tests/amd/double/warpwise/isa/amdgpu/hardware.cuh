// A test double of the header of this name: one block, whose threads are those of the host.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#pragma once

#include <array>
#include <cmath>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <warpwise/core/ordering.cuh>
#include <warpwise/isa/operands.cuh>

#define __shared__ static

inline float __fdividef(float a, float b) { return a / b; }

namespace test {

inline thread_local int thread_index = 0;
inline int block_size = 0;

/// Threads meet here, and each leaves with the values that all brought.
class meeting {
 public:
  std::map<int, unsigned> join(int count, int who, unsigned value) {
    std::unique_lock held(lock_);
    brought_[who] = value;
    const int round = round_;
    if (static_cast<int>(brought_.size()) == count) {
      finished_ = std::exchange(brought_, {});
      ++round_;
      over_.notify_all();
    }
    over_.wait(held, [&] { return round_ != round; });
    return finished_;
  }

 private:
  std::mutex lock_;
  std::condition_variable over_;
  std::map<int, unsigned> brought_;
  std::map<int, unsigned> finished_;
  int round_ = 0;
};

/// A place for each mask of each wave, and for the block.
inline meeting& meeting_of(int wave, unsigned long long mask) {
  static std::mutex lock;
  static std::map<std::pair<int, unsigned long long>, meeting> all;
  const std::scoped_lock held(lock);
  return all[{wave, mask}];
}

inline std::map<int, unsigned> meet_lanes(unsigned long long callers, unsigned value) {
  return meeting_of(thread_index / 64, callers).join(__builtin_popcountll(callers), thread_index % 64, value);
}

template <class Kernel>
void launch(int threads, Kernel kernel) {
  block_size = threads;
  std::vector<std::thread> all;
  all.reserve(threads);
  for (int i = 0; i < threads; ++i) all.emplace_back([=] { kernel(thread_index = i); });
  for (std::thread& each : all) each.join();
}

}  // namespace test

namespace warpwise::isa {

inline int lane_id() { return test::thread_index % warp_size; }
inline int thread_in_block() { return test::thread_index; }
inline int threads_in_block() { return test::block_size; }
inline int assume_uniform(int value) { return value; }

/// A lane that is not there gives 0, as on the hardware.
inline unsigned read_lane(lane_mask callers, unsigned value, int lane) {
  return test::meet_lanes(callers, value)[lane % warp_size];
}

inline lane_mask ballot(lane_mask callers, bool vote) {
  lane_mask result = 0;
  for (const auto [lane, voted] : test::meet_lanes(callers, vote ? 1 : 0)) result |= lane_mask{voted} << lane;
  return result;
}

inline void sync_lanes(lane_mask callers) { ballot(callers, true); }

inline bool sync_block_any(bool vote) {
  unsigned result = 0;
  for (const auto each : test::meeting_of(-1, 0).join(test::block_size, test::thread_index, vote ? 1 : 0))
    result |= each.second;
  return result != 0;
}

inline void sync_block() { sync_block_any(false); }

template <class Word>
Word opaque(Word value) {
  const volatile Word hidden = value;
  return hidden;
}

template <class T, detail::address_space>
T* in_space(const void* pointer) {
  return static_cast<T*>(const_cast<void*>(pointer));
}

template <detail::operation Operation, class Float>
Float extreme(Float a, Float b) {
  const bool is_less = a < b || (a == b && std::signbit(a));
  return std::isnan(b) || (!std::isnan(a) && is_less == (Operation == detail::operation::min)) ? a : b;
}

// The tests do not use these.
template <detail::order, scope>
void fence();
float exp2(float);
float reciprocal(float);
unsigned permute_bytes(unsigned, unsigned, unsigned);
bool is_shared(const void*);
bool is_global(const void*);
unsigned block_coordinate(int);
[[noreturn]] void exit_thread();
char* dynamic_shared();
unsigned dynamic_shared_bytes();

}  // namespace warpwise::isa
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
