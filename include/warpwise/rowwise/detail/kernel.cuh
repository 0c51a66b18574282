// The kernel that runs a formula, and what the host can learn of the formula from it.
#pragma once

#include <atomic>

#include <warpwise/rowwise/row.cuh>

namespace warpwise::detail {

template <class Formula, class = void>
inline constexpr bool needs_more_registers = false;
template <class Formula>
inline constexpr bool needs_more_registers<Formula, void_t<decltype(Formula::needs_more_registers)>> =
    Formula::needs_more_registers;

/// The bound decides the registers. A long row that is not in whole pieces needs up to 96, which two blocks of 320 threads leave. But a
/// formula that holds only one input and one output fits into 72, and is then a fifth faster, since an SM takes a third block.
/// A formula that asks for more registers gets 80 in the place of 64 for whole pieces, and otherwise 128.
template <class Layout, class Formula>
inline constexpr int bound_on_threads = Layout::span != row_span::batches ? Layout::most_threads_alone
                                        : needs_more_registers<Formula>   ? (Layout::width > 1 ? 768 : 256)
                                        : Layout::width > 1               ? Layout::most_threads_alone
                                        : sizeof(Formula) <= 2 * sizeof(matrix<float>) + 8 ? 448
                                                                                           : 320;

inline constexpr int constant_line_bytes = 64;

/// A word from each line of the constant cache that the start of a parameter covers.
template <class Parameter>
WARPWISE_DEVICE uint32_t word_from_each_line(const Parameter& parameter) {
  constexpr int size = min<int>(sizeof(Parameter), 8 * constant_line_bytes);
  uint32_t all = 0;
  if constexpr (size >= 4) {
    WARPWISE_UNROLL
    for (int at = 0; at < size + constant_line_bytes - 4; at += constant_line_bytes) {
      uint32_t word = 0;
      WARPWISE_DETAIL_MEMCPY(&word, reinterpret_cast<const char*>(&parameter) + min(at, size - 4),
                             sizeof word);
      all ^= word;
    }
  }
  return all;
}

/// The first use of each line of the parameters takes about 50 ns, which should pass before the wait. A small formula on a short row
/// loses more by those extra instructions than it gains.
template <class Layout, class Formula>
WARPWISE_DEVICE void wait_with_parameters_at_hand(const Formula& formula, const row_plan& plan) {
  if constexpr (Layout::span == row_span::batches) {
    dependency_wait(word_from_each_line(formula), word_from_each_line(plan));
  } else if constexpr (sizeof(Formula) > 2 * constant_line_bytes) {
    dependency_wait(word_from_each_line(formula));
  } else {
    dependency_wait();
  }
}

template <class Layout, class Formula>
__global__ void __launch_bounds__((bound_on_threads<Layout, Formula>), Layout::least_blocks_per_sm)
    run_formula(const Formula formula, const row_plan plan, const declared_for<Layout> declared) {
  row_worker<Layout> worker(plan, declared);
  if (worker.index() >= plan.rows) return;
  isa::compute_now(static_cast<uint32_t>(worker.share().column(0)));
  worker.prefetch_own_input();
  // The previous kernel may have written any input while this one was starting, so no load is read_only.
  wait_with_parameters_at_hand<Layout>(formula, plan);
  dependency_trigger();
  do {
    formula(formula_row<Layout>(worker));
  } while (worker.advance());
}

/// Asking the runtime takes a tenth as long as a launch, so each kernel's answer is kept for each device.
template <class Layout, class Formula>
status find_compiled(compiled_kernel& result) {
  constexpr int most_devices = 64;
  static std::atomic<compiled_kernel> known[most_devices]{};
  int device = 0;
  if (const status found = cudaGetDevice(&device); !found.ok()) return found;
  result = device < most_devices ? known[device].load(std::memory_order_relaxed) : compiled_kernel{};
  if (result.ptx_version != 0) return {};
  cudaFuncAttributes asked{};
  if (const status found = cudaFuncGetAttributes(&asked, run_formula<Layout, Formula>); !found.ok())
    return found;
  result = {asked.ptxVersion, static_cast<int>(asked.sharedSizeBytes)};
  if (device < most_devices) known[device].store(result, std::memory_order_relaxed);
  return {};
}

/// The host cannot look into a formula, but it can into its kernels. A reduction of the whole row takes static shared memory where
/// warps share the row, and so does a group of columns in a layout of runs. A formula's own shared memory only makes the answer
/// cautious. A kernel that cannot be asked cannot be launched either, which then says why.
template <class Layout, class Formula>
bool has_shared_memory() {
  compiled_kernel compiled{};
  return !find_compiled<Layout, Formula>(compiled).ok() || compiled.static_shared_bytes != 0;
}

}  // namespace warpwise::detail
