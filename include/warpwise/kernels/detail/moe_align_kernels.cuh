// A stable counting sort of assignments by their experts.
//
// Each block takes a run of the assignments. It first learns, for each expert, how many assignments there are before its run and how
// many in all. It counts those itself, or adds up what a first kernel has counted for each run. Then it goes through its run in rounds of one
// assignment for each thread. No atomic decides a place, so the order is the same in every launch.
//
// With few assignments nearly all rows are padding. Each block then sorts all of the assignments, and writes its own share of the rows.
#pragma once

#include <warpwise/kernels/experts.cuh>
#include <warpwise/kernels/integers.cuh>

namespace warpwise::kernels::detail {

inline constexpr int most_align_threads = 1024;

struct align_plan {
  const_integer_matrix experts;
  matrix<int> places;
  int* assignments;
  int* block_experts;
  int* starts;
  /// Null, or a row of counts for each run.
  int* run_counts;
  int count;
  int rows;
  int expert_count;
  int first_expert;
  divisor k;
  divisor block_size;
  int run_length;
  int runs;

  /// -1 for an assignment from `end` on, or of an expert that is not among ours.
  WARPWISE_DEVICE int expert_of(int assignment, int end) const {
    const std::int64_t token = k.divide(assignment);
    return own_expert(experts.first.load_or(assignment < end,
                                            token * experts.stride + (assignment - token * k.value()), -1));
  }

  WARPWISE_DEVICE int own_expert(int given) const {
    const unsigned own = static_cast<unsigned>(given) - static_cast<unsigned>(first_expert);
    return own < static_cast<unsigned>(expert_count) ? static_cast<int>(own) : -1;
  }

  WARPWISE_DEVICE int run_start(int run) const {
    return static_cast<int>(min<std::int64_t>(std::int64_t{run} * run_length, count));
  }

  WARPWISE_DEVICE int blocks_for(int assigned) const {
    return static_cast<int>(block_size.divide(assigned + block_size.value() - 1));
  }
};

/// Adds each assignment from `first` up to `end` to its expert's counter in `counters_for(assignment)`.
template <class Counters>
WARPWISE_DEVICE void count_assignments(const align_plan& plan, int first, int end, Counters counters_for) {
  constexpr int at_once = 4;
  const auto threads = static_cast<int>(blockDim.x);
  for (int own = first + static_cast<int>(threadIdx.x); own < end; own += at_once * threads) {
    vec<int, at_once> experts;
    WARPWISE_UNROLL
    for (int i = 0; i < at_once; ++i) experts[i] = plan.expert_of(own + i * threads, end);
    WARPWISE_UNROLL
    for (int i = 0; i < at_once; ++i)
      if (experts[i] >= 0)
        update(counters_for(own + i * threads) + experts[i], 1, op::sum, relaxed<scope::block>,
               space::shared);
  }
}

template <int Threads>
__global__ void __launch_bounds__(Threads) count_runs(const __grid_constant__ align_plan plan) {
  __shared__ int counts[max_experts];
  const auto expert = static_cast<int>(threadIdx.x), run = static_cast<int>(blockIdx.x);
  counts[expert] = 0;
  sync(block<Threads>{});
  dependency_wait();
  dependency_trigger();
  count_assignments(plan, plan.run_start(run), plan.run_start(run + 1), [&](int) { return counts; });
  sync(block<Threads>{});
  if (expert < plan.expert_count) plan.run_counts[run * plan.expert_count + expert] = counts[expert];
}

/// A block's shared memory, and its steps. Thread e looks after expert e.
template <int Threads>
class run_sorter {
 public:
  WARPWISE_DEVICE void clear(const align_plan& plan) {
    if (own() >= plan.expert_count) return;
    next_[own()] = end_[own()] = 0;
    in_warps_[own()] = {};
  }

  /// Counts the assignments before the block's run in `next_`, and the others in `end_`.
  WARPWISE_DEVICE void count(const align_plan& plan) {
    const auto run = static_cast<int>(blockIdx.x);
    if (plan.run_counts == nullptr) {
      const int first = plan.run_start(run);
      return count_assignments(plan, 0, plan.count,
                               [&](int assignment) { return assignment < first ? next_ : end_; });
    }
    const int teams = Threads / plan.expert_count, team = own() / plan.expert_count,
              expert = own() - team * plan.expert_count;
    if (team >= teams) return;
    constexpr int at_once = 8;
    int before = 0, others = 0;
    for (int first = team; first < plan.runs; first += at_once * teams) {
      WARPWISE_UNROLL
      for (int i = 0; i < at_once; ++i) {
        const int each = first + i * teams;
        const int found =
            load_or(each < plan.runs, plan.run_counts + each * plan.expert_count + expert, 0, space::global);
        before += each < run ? found : 0;
        others += each < run ? 0 : found;
      }
    }
    update(next_ + expert, before, op::sum, relaxed<scope::block>, space::shared);
    update(end_ + expert, others, op::sum, relaxed<scope::block>, space::shared);
  }

  /// Turns the counts into rows, and returns how many rows all the experts take.
  WARPWISE_DEVICE int find_starts(const align_plan& plan) {
    const bool has_expert = own() < plan.expert_count;
    const int before = has_expert ? next_[own()] : 0;
    return find_starts(plan, before, has_expert ? before + end_[own()] : 0);
  }

  /// All that the block does, where one round has all the assignments. It returns what `place` does.
  WARPWISE_DEVICE int place_all(const align_plan& plan, int expert) {
    const int before = count_round(expert);
    find_starts(plan, 0, own() < plan.expert_count ? in_first_warps(own(), Threads / warp_size) : 0);
    sync(block<Threads>{});
    return expert >= 0 ? next_[expert] + before : -1;
  }

  /// One round, for all the block's threads. It returns the row of the caller's assignment, or -1 if that has no expert.
  WARPWISE_DEVICE int place(int expert) {
    const int before = count_round(expert);
    return expert >= 0 ? next_[expert] + before : -1;
  }

  WARPWISE_DEVICE void prepare_next_round(const align_plan& plan) {
    sync(block<Threads>{});
    if (own() < plan.expert_count) {
      next_[own()] += in_first_warps(own(), Threads / warp_size);
      in_warps_[own()] = {};
    }
    sync(block<Threads>{});
  }

  /// The grid's warps take turns at the experts, and its threads at the rows that no expert needs.
  WARPWISE_DEVICE void pad(const align_plan& plan, int used_rows) const {
    const auto size = static_cast<int>(plan.block_size.value()),
               threads = static_cast<int>(gridDim.x * blockDim.x),
               thread = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    for (int expert = thread / warp_size; expert < plan.expert_count; expert += threads / warp_size) {
      const int end = end_[expert], end_block = plan.blocks_for(end);
      for (int i = plan.blocks_for(start_[expert]) + lane_id(); i < end_block; i += warp_size)
        plan.block_experts[i] = expert;
      for (int row = end + lane_id(); row < end_block * size; row += warp_size)
        plan.assignments[row] = plan.count;
    }
    for (int i = plan.blocks_for(used_rows) + thread; i < plan.blocks_for(plan.rows); i += threads)
      plan.block_experts[i] = -1;
    for (int row = used_rows + thread; row < plan.rows; row += threads) plan.assignments[row] = plan.count;
  }

 private:
  /// A byte for each warp of the block.
  using warp_counts = vec<std::uint32_t, Threads / warp_size / 4>;

  WARPWISE_DEVICE static int own() { return static_cast<int>(threadIdx.x); }

  /// Of the caller's expert, `before` assignments come before the block's run, and `assigned` in all.
  WARPWISE_DEVICE int find_starts(const align_plan& plan, int before, int assigned) {
    const bool has_expert = own() < plan.expert_count;
    auto team = with_scratch(block<Threads>{}, scratch_);
    const auto rows = exclusive_scan(
        team, plan.blocks_for(assigned) * static_cast<int>(plan.block_size.value()), op::sum, with_total);
    if (has_expert) {
      start_[own()] = rows.value;
      next_[own()] = rows.value + before;
      end_[own()] = rows.value + assigned;
    }
    store_if(blockIdx.x == 0 && has_expert, plan.starts + own(), rows.value, space::global);
    store_if(blockIdx.x == 0 && own() == 0, plan.starts + plan.expert_count, rows.total, space::global);
    return rows.total;
  }

  /// Returns how many assignments of the caller's expert come before its own in this round.
  WARPWISE_DEVICE int count_round(int expert) {
    // A vote for each bit is several times as fast as `match` where the lanes' values differ.
    lane_mask alike = ballot(warp{}, expert >= 0);
    WARPWISE_UNROLL
    for (int bit = 1; bit < Threads; bit *= 2) {
      const bool is_set = (expert & bit) != 0;
      const lane_mask set = ballot(warp{}, is_set);
      alike &= is_set ? set : ~set;
    }
    const int lanes_before = __popc(alike & ((1U << lane_id()) - 1));
    if (expert >= 0 && lanes_before == 0)
      reinterpret_cast<std::uint8_t*>(&in_warps_[expert])[own() / warp_size] =
          static_cast<std::uint8_t>(__popc(alike));
    sync(block<Threads>{});
    return expert >= 0 ? in_first_warps(expert, own() / warp_size) + lanes_before : 0;
  }

  WARPWISE_DEVICE int in_first_warps(int expert, int warps) const {
    const warp_counts counts = in_warps_[expert];
    unsigned sum = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < counts.size(); ++i)
      sum = __dp4a(counts[i], __funnelshift_lc(0x01010101U, 0, 8 * max(warps - 4 * i, 0)), sum);
    return static_cast<int>(sum);
  }

  /// How many assignments of each expert each warp has in this round.
  warp_counts in_warps_[Threads];
  /// For each expert: its first row, the row of its first assignment in this round, and the end of its assignments.
  int start_[Threads];
  int next_[Threads];
  int end_[Threads];
  scratch<int, Threads / warp_size> scratch_;
};

template <int Threads>
__global__ void __launch_bounds__(Threads) sort_runs(const __grid_constant__ align_plan plan) {
  __shared__ run_sorter<Threads> sorter;
  const auto run = static_cast<int>(blockIdx.x);
  const int end = plan.run_start(run + 1);
  int first = plan.run_start(run);
  sorter.clear(plan);
  sync(block<Threads>{});
  dependency_wait();
  dependency_trigger();
  int expert = plan.expert_of(first + static_cast<int>(threadIdx.x), end);
  sorter.count(plan);
  sync(block<Threads>{});
  const int used_rows = sorter.find_starts(plan);

  // A block with no assignments makes one round too, whose barrier lets `pad` read what `find_starts` wrote.
  for (;;) {
    const int assignment = first + static_cast<int>(threadIdx.x);
    first += Threads;
    const int later = plan.expert_of(first + static_cast<int>(threadIdx.x), end), row = sorter.place(expert);
    const std::int64_t token = plan.k.divide(assignment);
    store_if(assignment < end, plan.places.row(token) + (assignment - token * plan.k.value()), row,
             space::global);
    store_if(row >= 0, plan.assignments + row, assignment, space::global);
    if (first >= end) break;
    sorter.prepare_next_round(plan);
    expert = later;
  }
  sorter.pad(plan, used_rows);
}

/// A block's share of the rows, where every block sorts all of the assignments.
template <int Threads>
class own_rows {
 public:
  WARPWISE_DEVICE explicit own_rows(const align_plan& plan)
      : plan_(plan),
        first_(min(static_cast<int>(blockIdx.x) * plan.run_length, plan.rows)),
        end_(min(first_ + plan.run_length, plan.rows)) {
    const std::int64_t token = plan.k.divide(threadIdx.x), choice = threadIdx.x - token * plan.k.value();
    const const_integers experts = plan.experts.first;
    choice_ = experts.words + (token * plan.experts.stride + choice) * (experts.is_wide ? 2 : 1);
    place_ = plan.places.row(token) + choice;
    first_block_ = plan.blocks_for(first_);
    end_block_ = plan.blocks_for(end_);
  }

  /// Waits for the previous kernel, and makes all of the rows padding. Returns the expert of assignment `threadIdx.x`, or -1.
  WARPWISE_DEVICE int start() const {
    const auto own = static_cast<int>(threadIdx.x);
    dependency_wait(choice_, place_, first_block_, end_block_);
    const int given = load_integer_or(own < plan_.count, choice_, plan_.experts.first.is_wide, -1);
    WARPWISE_NO_UNROLL
    for (int row = first_ + own; row < end_; row += Threads) plan_.assignments[row] = plan_.count;
    WARPWISE_NO_UNROLL
    for (int i = first_block_ + own; i < end_block_; i += Threads) plan_.block_experts[i] = -1;
    return plan_.own_expert(given);
  }

  /// It follows `start` and a barrier.
  WARPWISE_DEVICE void put(int expert, int row) const {
    const auto own = static_cast<int>(threadIdx.x);
    store_if(blockIdx.x == 0 && own < plan_.count, place_, row, space::global);
    if (row < first_ || row >= end_) return;
    plan_.assignments[row] = own;
    const unsigned number = plan_.block_size.divide(row);
    store_if(static_cast<int>(number * plan_.block_size.value()) == row, plan_.block_experts + number, expert,
             space::global);
  }

 private:
  const align_plan& plan_;
  int first_, end_, first_block_ = 0, end_block_ = 0;
  const int* choice_ = nullptr;
  int* place_ = nullptr;
};

/// For at most Threads assignments and experts. Each block writes `run_length` of the rows.
template <int Threads>
__global__ void __launch_bounds__(Threads) sort_few(const __grid_constant__ align_plan plan) {
  __shared__ run_sorter<Threads> sorter;
  dependency_trigger();
  const own_rows<Threads> rows(plan);
  sorter.clear(plan);
  sync(block<Threads>{});
  const int expert = rows.start();
  rows.put(expert, sorter.place_all(plan, expert));
}

/// The same for at most 32 assignments, which is a step of decoding for a few requests. It compares them all with each other.
template <int Threads>
__global__ void __launch_bounds__(Threads) sort_fewest(const __grid_constant__ align_plan plan) {
  /// For each assignment, its expert, and if it is the expert's first, the expert's rows.
  __shared__ vec<vec<int, 2>, 2> padded[warp_size / 2];
  dependency_trigger();
  const own_rows<Threads> rows(plan);
  const auto own = static_cast<int>(threadIdx.x);
  const int expert = rows.start();
  int before = 0;
  if (own < warp_size) {
    const lane_mask alike = match(warp{}, expert);
    before = __popc(alike & ((1U << own) - 1));
    padded[own / 2][own % 2] = {
        expert, expert >= 0 && before == 0
                    ? plan.blocks_for(__popc(alike)) * static_cast<int>(plan.block_size.value())
                    : 0};
  }
  sync(block<Threads>{});
  const auto start_of = [&](int later) {
    constexpr int at_once = 8;
    int start = 0;
    WARPWISE_NO_UNROLL
    for (int first = 0; first < plan.count; first += at_once) {
      WARPWISE_UNROLL
      for (int i = 0; i < at_once / 2; ++i) {
        for (const vec<int, 2>& each : load(padded + first / 2 + i, space::shared))
          start += each[0] < later ? each[1] : 0;
      }
    }
    return start;
  };
  if (own < warp_size) return rows.put(expert, expert >= 0 ? start_of(expert) + before : -1);
  WARPWISE_NO_UNROLL
  for (int each = own - warp_size; blockIdx.x == 0 && each <= plan.expert_count; each += Threads - warp_size)
    plan.starts[each] = start_of(each);
}

}  // namespace warpwise::kernels::detail
