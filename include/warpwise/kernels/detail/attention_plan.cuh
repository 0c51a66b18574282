// How decode attention is dealt out.
//
// A request's tokens are cut into sections, by its own length alone, and adjacent sections make a run. A team of 4 warps works for one head of
// the cache and up to 8 of its query heads. It takes a section a chunk at a time, with a running softmax. Each of its warps finds
// the scores of a quarter of the chunk's tokens, and then sums a quarter of the values' columns.
//
// A team's part of a request is one section, or a whole run if that still leaves enough teams. A second kernel merges the parts.
// Either way, each run's sections are joined in turn, and then the runs. That is why a request's result does not depend on the batch.
#pragma once

#include <cfloat>

#include <warpwise/kernels/integers.cuh>
#include <warpwise/kernels/kv_cache.cuh>

namespace warpwise::kernels::detail {

inline constexpr int attention_warps = 4, attention_threads = attention_warps * warp_size;
/// A block has one team or two. Two work in step for adjacent heads, so that memory is asked for longer pieces at a time.
inline constexpr int most_teams = 2;
inline constexpr int team_heads = 8;
inline constexpr int run_shift = 3, run_sections = 1 << run_shift;
/// The elements of a chunk's keys.
inline constexpr int chunk_elements = 8192;
/// It stands in for the maximum of no scores, so that differences are never NaN.
inline constexpr float least_score = -FLT_MAX;

/// How a request of some length is cut.
struct request_cut {
  int parts;
  int part_tokens;
  int section_tokens;
};

/// What both kernels know.
template <class T>
struct attention_results {
  head_matrix<T> out;
  matrix<float> log_sum_exp;
  maybe_constant<const_integers> lengths;
  /// The most tokens that a row of the page table can name.
  int capacity = 0;
  /// A section's tokens are a multiple of 2 to this power.
  int section_shift = 0;
  /// The most sections of any request, which depends on the heads alone.
  divisor section_limit{};
  /// A request of at least so many sections has a run for each part.
  int least_for_runs = 0;
  /// The most parts of a request that fits the page table.
  int parts = 0;
  /// For each request, query head and part, the result, and the log2 of its total weight.
  float* part_values = nullptr;
  float* part_logs = nullptr;

  WARPWISE_DEVICE request_cut cut(int length) const {
    // An empty request has one section too, which writes its zeros.
    const unsigned more_units = (max(min(length, capacity), 1) - 1) >> section_shift;
    const unsigned units_in_section = section_limit.divide(more_units) + 1;
    const int more_sections = static_cast<int>(more_units / units_in_section),
              section_tokens = static_cast<int>(units_in_section << section_shift);
    const int shift = more_sections + 1 >= least_for_runs ? run_shift : 0;
    return {(more_sections >> shift) + 1, section_tokens << shift, section_tokens};
  }

  WARPWISE_DEVICE int load_length(int request) const {
    return max(lengths.value.load_or(true, request, 0, l2::evict_last), 0);
  }

  WARPWISE_DEVICE std::int64_t first_part(int request, int head) const {
    return (request * out.heads + head) * parts;
  }

  WARPWISE_DEVICE void store_log(bool is_wanted, int request, int head, float log2_total) const {
    constexpr float log_of_2 = 0.693147180559945F;
    store_if(is_wanted && log_sum_exp.data != nullptr, log_sum_exp.row(request) + head, log2_total * log_of_2,
             space::global);
  }
};

/// The keys or the values, with strides of 32 bits that count bytes.
struct cache_side {
  const char* data;
  unsigned page_stride;
  unsigned token_stride;
  std::int64_t head_stride;
  const float* scale;
};

template <class T>
struct attention_plan {
  attention_results<T> results;
  head_matrix<const T> queries;
  maybe_constant<const_integer_matrix> page_table;
  /// log2(e) times the scale of the scores.
  float scale = 0;
  cache_side keys{};
  cache_side values{};
  unsigned pages = 0;
  divisor page_size{};
  /// The query heads of one head of the cache, and the teams that they take.
  int group = 0;
  divisor group_teams{};
  /// The teams that one part takes, of one request and of all requests.
  divisor part_teams{};
  divisor batch_teams{};
  /// The page table is wide enough for a request whose parts are runs.
  bool may_take_runs = false;
};

template <class T, class Cached, int HeadSize, bool IsAligned>
struct attention_form {
  using element = T;
  using cached = Cached;
  static constexpr bool is_aligned = IsAligned;
  static constexpr int head_size = HeadSize, teams = IsAligned && HeadSize <= 128 ? most_teams : 1;
  static constexpr int chunk_tokens = chunk_elements / HeadSize, warp_tokens = chunk_tokens / attention_warps;
  /// Lane 4g + t multiplies a quarter of the key of its warp's tokens g, g + 8 and so on, in pieces of 16 bytes.
  static constexpr int lane_tokens = warp_tokens / 8, piece = 16 / sizeof(Cached),
                       pieces = HeadSize / (4 * piece);
  /// A warp sums the values in slabs of 16 columns.
  static constexpr int warp_columns = HeadSize / attention_warps, slabs = warp_columns / 16;

  WARPWISE_DEVICE static int own_warp() { return static_cast<int>(threadIdx.x) / warp_size; }
  WARPWISE_DEVICE static int column_of(int piece_number) {
    return (4 * piece_number + lane_id() % 4) * piece;
  }

  /// A team's shared memory. The spare pieces put the rows that one access meets in different banks.
  struct room {
    /// Each warp multiplies exactly the keys that it has copied, so it waits for no other warp.
    vec<Cached, piece> keys[lane_tokens][pieces][attention_threads + 4];
    vec<Cached, piece> values[chunk_tokens][HeadSize / piece + 1];
    vec<T, 8> weights[team_heads][chunk_tokens / 8 + 1];
    vec<float, attention_warps> maxima[team_heads];
    vec<float, attention_warps> totals[team_heads];
  };

  WARPWISE_DEVICE static room& shared() {
    return shared_at<room>(static_cast<int>(threadIdx.y * sizeof(room)));
  }
};

}  // namespace warpwise::kernels::detail
