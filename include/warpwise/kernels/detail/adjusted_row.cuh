// A row of logits after its mask, bias and penalties. They apply as the row is read, so no changed copy of it is ever stored.
#pragma once

#include <cfloat>

#include <warpwise/kernels/detail/logit_row.cuh>
#include <warpwise/kernels/detail/row_blocks.cuh>
#include <warpwise/kernels/detail/sample_job.cuh>

namespace warpwise::kernels::detail {

/// A request's bias and penalties, in shared memory.
class logit_adjustments {
 public:
  /// The whole block calls it, and syncs afterwards.
  template <class T>
  WARPWISE_DEVICE void prepare(const sample_job<T>& job, int request) {
    const token_bias& bias = job.settings.bias;
    const int own = selecting_block::rank(), width = static_cast<int>(bias.tokens.columns);
    const int biased =
        max(0, min(bias.lengths.load_or(bias.lengths.words != nullptr, request, width), width));
    const_integers tokens = bias.tokens.first;
    tokens.words += request * bias.tokens.stride * (tokens.is_wide ? 2 : 1);
    if (own == 0) {
      biased_tokens_ = tokens.words;
      has_wide_tokens_ = tokens.is_wide;
      biases_ = biased > 0 ? bias.values.row(request) : nullptr;
      prepare_penalties(job.settings.penalties, request);
    }
    if (own < job.draft_count()) drafts_[own] = job.draft_at(own);
    if (biased == 0) return;
    first_entries_[own] = none;
    sync(selecting_block{});
    for_own_share(biased, [&](int entry) {
      if (const int token = tokens.load_or(true, entry, 0); token >= 0 && token < job.logits.columns)
        next_entries_[entry] = static_cast<std::int16_t>(
            exchange(first_entries_ + bucket_of(token), entry, relaxed<scope::block>, space::shared));
    });
  }

  WARPWISE_DEVICE bool changes_logits() const { return biases_ != nullptr || has_penalties_; }

  WARPWISE_DEVICE void prefetch_quad(int first, int length) const {
    if (counts_ != nullptr && first < length) prefetch(counts_ + first);
  }

  /// For four columns from a multiple of 4 on, after so many drafts. Each pass over a row has to get the same bits, so nothing here
  /// is left for the compiler to fuse.
  WARPWISE_DEVICE void apply(vec<float, 4>& logits, int first, int length, int drafted) const {
    if (first >= length) return;
    if (biases_ != nullptr) add_bias(logits, first);
    if (has_penalties_) penalise(logits, first, length, drafted);
  }

 private:
  static constexpr int none = -1;

  WARPWISE_DEVICE static int bucket_of(int token) { return token >> 2 & (selecting_threads - 1); }

  WARPWISE_DEVICE void prepare_penalties(const token_penalties& penalties, int request) {
    const auto finite_or_zero = [](float x) { return fabsf(x) <= FLT_MAX ? x : 0; };
    const float repetition = setting_for(penalties.repetition, request);
    repetition_ = repetition > 0 && repetition <= FLT_MAX ? repetition : 1;
    inverse_repetition_ = repetition_ == 1 ? 1 : fminf(__fdividef(1, repetition_), FLT_MAX);
    frequency_ = finite_or_zero(setting_for(penalties.frequency, request));
    presence_ = finite_or_zero(setting_for(penalties.presence, request));
    has_penalties_ = repetition_ != 1 || frequency_ != 0 || presence_ != 0;
    counts_ = has_penalties_ && !penalties.counts.empty() ? penalties.counts.row(request) : nullptr;
    in_prompt_ =
        repetition_ != 1 && !penalties.in_prompt.empty() ? penalties.in_prompt.row(request) : nullptr;
  }

  WARPWISE_DEVICE void add_bias(vec<float, 4>& logits, int first) const {
    int entry = first_entries_[bucket_of(first)];
    if (entry == none) return;
    auto latest = repeat<4>(none);
    WARPWISE_NO_UNROLL
    for (; entry != none; entry = next_entries_[entry]) {
      const int token = load(biased_tokens_ + (has_wide_tokens_ ? 2 * entry : entry), space::global);
      WARPWISE_UNROLL
      for (int i = 0; i < 4; ++i) latest[i] = token == first + i ? max(latest[i], entry) : latest[i];
    }
    WARPWISE_UNROLL
    for (int i = 0; i < 4; ++i)
      logits[i] = __fadd_rn(logits[i], load_or(latest[i] != none, biases_ + latest[i], 0.0F, space::global));
  }

  WARPWISE_DEVICE void penalise(vec<float, 4>& logits, int first, int length, int drafted) const {
    const std::uint32_t prompted =
        load_or(in_prompt_ != nullptr, in_prompt_ + (first >> 5), 0, space::global) >> (first & 31);
    auto counts = counts_ != nullptr ? load_quad(counts_, first, length) : vec<int, 4>{};
    WARPWISE_NO_UNROLL
    for (int position = 0; position < drafted; ++position) {
      WARPWISE_UNROLL
      for (int i = 0; i < 4; ++i)
        counts[i] = drafts_[position] == first + i ? max(min(counts[i], INT_MAX - 1), 0) + 1 : counts[i];
    }
    if (((counts[0] | counts[1] | counts[2] | counts[3]) | static_cast<int>(prompted & 15)) == 0) return;
    WARPWISE_UNROLL
    for (int i = 0; i < 4; ++i) {
      float& x = logits[i];
      if (counts[i] > 0 || (prompted >> i & 1) != 0)
        x = __fmul_rn(x, x > 0 ? inverse_repetition_ : repetition_);
      if (counts[i] > 0) x = __fadd_rn(x, -fmaf(frequency_, static_cast<float>(counts[i]), presence_));
    }
  }

  const int* counts_;
  const std::uint32_t* in_prompt_;
  const int* biased_tokens_;
  const float* biases_;
  bool has_wide_tokens_, has_penalties_;
  float repetition_, inverse_repetition_, frequency_, presence_;
  int drafts_[most_drafts];
  /// A hash table of the bias's entries, with a chain of them for each bucket.
  int first_entries_[selecting_threads];
  std::int16_t next_entries_[most_biased];
};

/// The pieces that start at `firsts`, after the adjustments. Those are at the start of the block's dynamic shared memory, so they take no
/// register. A kernel reads its row in a dozen places, and would take twice as long to compile with this code in each.
template <int N, int Pieces>
__device__ __attribute__((noinline)) vec<float, N> adjusted(vec<float, N> values, vec<int, Pieces> firsts,
                                                            int length, int drafted) {
  constexpr int width = N / Pieces;
  const auto& adjustments = shared_at<logit_adjustments>();
  WARPWISE_UNROLL
  for (const int first : firsts) adjustments.prefetch_quad(first, length);
  // The quads take turns at the front, so that the long code of `apply` is here only once.
  WARPWISE_NO_UNROLL
  for (int done = 0; done < N; done += 4) {
    vec<float, 4> quad{values[0], values[1], values[2], values[3]};
    adjustments.apply(quad, firsts[0] + done % width, length, drafted);
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) values[i] = i + 4 < N ? values[min(i + 4, N - 1)] : quad[i % 4];
    WARPWISE_UNROLL
    for (int i = 0; i + 1 < Pieces; ++i) firsts[i] = (done + 4) % width == 0 ? firsts[i + 1] : firsts[i];
  }
  return values;
}

template <class Form>
struct adjusted_row : logit_row<typename Form::element> {
  using given_row = logit_row<typename Form::element>;
  using given_row::length;
  using given_row::width;
  static constexpr int unadjusted = -1;

  /// One bit for each column, or null to allow all.
  const std::uint32_t* allowed;
  /// How many drafts the penalties count, or else `unadjusted`.
  int drafted;

  /// As `logit_row::read`. What is not allowed is -inf.
  template <int Pieces>
  WARPWISE_DEVICE vec<float, Pieces * width> read(const vec<int, Pieces>& columns) const {
    auto values = given_row::read(columns, [&](auto& pieces) {
      if (allowed != nullptr) hide_forbidden(pieces, columns);
    });
    if (Form::is_general && drafted != unadjusted) values = adjusted(values, columns, length, drafted);
    return values;
  }

  /// Four columns from a multiple of 4 on. It takes fewer registers than `read`.
  WARPWISE_DEVICE vec<float, 4> read_quad(int first) const {
    const std::uint32_t bits =
        load_or(allowed != nullptr && first < length, allowed + (first >> 5), ~0U, space::global) >>
        (first & 31);
    auto quad = convert<float>(load_quad(this->data, first, length));
    WARPWISE_UNROLL
    for (int i = 0; i < 4; ++i)
      quad[i] = first + i < length && (bits >> i & 1) != 0 ? quad[i] : minus_infinity();
    if (Form::is_general && drafted != unadjusted) quad = adjusted(quad, vec<int, 1>{first}, length, drafted);
    return quad;
  }

  WARPWISE_DEVICE float at(int column) const {
    const vec<float, 4> quad = read_quad(column & -4);
    const bool is_odd = (column & 1) != 0;
    return as_number((column & 2) != 0 ? (is_odd ? quad[3] : quad[2]) : (is_odd ? quad[1] : quad[0]));
  }

  WARPWISE_DEVICE bool allows(int column) const {
    return (load_or(allowed != nullptr, allowed + (column >> 5), ~0U, space::global) >> (column & 31) & 1) !=
           0;
  }

 private:
  template <class T, int Pieces>
  WARPWISE_DEVICE void hide_forbidden(vec<T, width> (&pieces)[Pieces],
                                      const vec<int, Pieces>& columns) const {
    vec<std::uint32_t, Pieces> words;
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces; ++i)
      words[i] = load_or(columns[i] < length, allowed + (columns[i] >> 5), 0, space::global);
    WARPWISE_UNROLL
    for (int i = 0; i < Pieces * width; ++i) {
      const std::uint32_t bits = words[i / width] >> (columns[i / width] & 31);
      if ((bits >> i % width & 1) == 0) pieces[i / width][i % width] = identity<T>(op::max);
    }
  }
};

}  // namespace warpwise::kernels::detail
