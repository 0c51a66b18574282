// Guessing a floor: a value that is a little below a row's k-th best logit.
//
// Each thread has one sample, which is the maximum of a few logits. If the row's best k logits lie anywhere, the number of samples that
// are among them is about binomial. The floor lies under four deviations more samples than its mean. A wrong guess only costs time.
#pragma once

#include <warpwise/kernels/detail/selection_storage.cuh>

namespace warpwise::kernels::detail {

/// Bins for the values above `base`, from the largest values down. They widen with the distance from the base, with 2^Fineness of them to
/// each doubling, so that no shift or scale of the values matters. The first and the last bin also take all that is beyond them.
template <int Bins, int Fineness, int Reach = 7>
class widening_bins {
 public:
  /// The first bin is at about 2^Reach times the usual distance.
  WARPWISE_DEVICE widening_bins(float base, float usual_distance)
      : base_(base), first_((reinterpret<int>(usual_distance) >> shift) + (Reach << Fineness)) {}

  WARPWISE_DEVICE int of(float x) const {
    return max(min(first_ - (__float_as_int(x - base_) >> shift), Bins - 1), 0);
  }

  /// A value a little below those of the bin.
  WARPWISE_DEVICE float below(int bin) const {
    const float distance = __uint_as_float(static_cast<unsigned>(first_ - bin) << shift);
    return fmaf(distance, bin < Bins - 1 ? 0.99F : -1.0F, fmaf(fabsf(base_), -FLT_EPSILON, base_));
  }

 private:
  static constexpr int shift = FLT_MANT_DIG - 1 - Fineness;

  float base_;
  int first_;
};

/// A thread reads so many pieces at once. The blocks of the largest cluster then hold 163,840 floats.
template <class Row>
inline constexpr int held_pieces = Row::width == 4 ? 5 : 3;
template <class Row>
inline constexpr int held_values = held_pieces<Row> * Row::width;

inline constexpr int most_in_sample = 16;

/// What the samples are, and how many of them the floor has to be under.
struct floor_plan {
  /// The logits in a sample. It is 0 if a sample is all that the thread holds.
  int sample_size = 0;
  int samples_above = 0;
  /// Whether a shortlist is likely to fit.
  bool is_promising = false;
  /// Whether a thread is likely to list several of the logits that it holds.
  bool is_dense = false;

  template <class Row>
  WARPWISE_DEVICE static floor_plan of_row(int length, int k) {
    constexpr float threads = selecting_threads, most_share = 0.35F;
    const float density = __fdividef(static_cast<float>(k), static_cast<float>(length));
    const auto above = [&](float mean) {
      return fminf(mean + 4 * mean * rsqrtf(__fdividef(mean, 1 - mean / threads)) + 12,
                   static_cast<float>(k));
    };
    const auto listed = [&](int size) {
      return __fdividef(above(threads * density * static_cast<float>(size)),
                        threads * static_cast<float>(size)) *
             static_cast<float>(length);
    };
    if (length < 8 * selecting_threads || density > most_share) return {};
    if (const auto mean = static_cast<float>(k >> row_blocks::count_shift()) + 1;
        length <= row_blocks::count() * selecting_threads * held_values<Row> && mean <= most_share * threads)
      return {0, static_cast<int>(above(mean)), true};

    // Samples are read twice, so large ones have to be worth it.
    int size = density * most_in_sample <= most_share && listed(Row::width) > most_selected ? most_in_sample
                                                                                            : Row::width;
    while (density * static_cast<float>(size) > most_share) size /= 2;
    return {size, static_cast<int>(above(threads * density * static_cast<float>(size))),
            listed(size) <= 0.75F * selection_storage::shortlist_room, size < 4};
  }
};

/// The first columns of the caller's sample. Four adjacent threads read from each equal part of the row, at a scrambled place in it, so that no period of the row can fall in step.
template <int Pieces, class Row>
WARPWISE_DEVICE vec<int, Pieces> sampled_pieces(int length) {
  constexpr unsigned run = 4, strata = Pieces * selecting_threads / run;
  vec<int, Pieces> columns;
  WARPWISE_UNROLL
  for (int i = 0; i < Pieces; ++i) {
    const unsigned piece = i * selecting_threads + selecting_block::rank(), stratum = piece / run;
    const unsigned fraction = stratum * (~0U / strata) + stratum * 0x9e37'79b9U / strata;
    columns[i] =
        static_cast<int>(__umulhi(fraction, length / (run * Row::width)) * run + piece % run) * Row::width;
  }
  return columns;
}

/// Of the first `count` values. It is -inf if they are all NaN.
template <int N>
WARPWISE_DEVICE float maximum_of(const vec<float, N>& values, int count = N) {
  float maximum = minus_infinity();
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) maximum = i < count ? op::max(maximum, values[i]) : maximum;
  return maximum;
}

using lane_bins = vec<int, floor_bins / warp_size>;

/// A whole warp calls it. For each of the lane's bins, it gives the sum of the counts up to and with it.
WARPWISE_DEVICE lane_bins running_counts(const int* counts) {
  auto own = load_vec<lane_bins::size()>(counts + lane_bins::size() * lane_id(), space::shared, aligned<16>);
  WARPWISE_UNROLL
  for (int i = 1; i < own.size(); ++i) own[i] += own[i - 1];
  const int last = own[own.size() - 1], before = inclusive_scan(warp{}, last, op::sum) - last;
  WARPWISE_UNROLL
  for (int& each : own) each += before;
  return own;
}

/// The first bin whose running count reaches `wanted`, or `floor_bins` if there is none.
WARPWISE_DEVICE int bin_reaching(const lane_bins& running, int wanted) {
  int short_of_it = 0;
  WARPWISE_UNROLL
  for (const int each : running) short_of_it -= (each - wanted) >> 31;
  return reduce(warp{}, short_of_it, op::sum);
}

/// The whole block calls it, and gets the same result. The floor is infinite if so many samples are equal that there is no use in listing.
WARPWISE_DEVICE row_floor find_floor(float sample, int samples_above, selection_storage& storage) {
  // The least of the warps' maxima does not follow a few huge values, as the maximum would.
  const int key = ordered_key(sample), of_warp = reduce(warp{}, key, op::max);
  const int none = ordered_key(minus_infinity()), ignored = identity<int>(op::min);
  const vec<int, 2> ends =
      reduce(with_scratch(selecting_block{}, storage.ranges),
             vec<int, 2>{key == none ? ignored : key, of_warp == none ? ignored : of_warp}, op::min);
  auto base = from_ordered_key<float>(ends[0]);
  // Where most samples are equal, a warp may have no other.
  const float spread =
      op::max(from_ordered_key<float>(ends[1]) - base, op::max(fabsf(base) * 0x1p-8F, 0x1p-100F));
  float usual_distance = spread;
  WARPWISE_NO_UNROLL
  for (int* counts = storage.counting.early.of_samples;; counts += floor_bins) {
    const widening_bins<floor_bins, 4> bins(base, usual_distance);
    if (sample >= base) update(counts + bins.of(sample), 1, op::sum, relaxed<scope::block>, space::shared);
    sync(selecting_block{});
    const int bin = bin_reaching(running_counts(counts), samples_above);
    if (bin == floor_bins) return {minus_infinity(), spread};
    const int in_bin = counts[bin];
    const float floor = op::max(bins.below(bin), minus_infinity());
    if (2 * in_bin <= samples_above + 8) return {floor, spread};
    if (counts != storage.counting.early.of_samples || !(floor > base))
      return {in_bin == selecting_threads ? INFINITY : floor, spread};
    // In a smooth row, the samples of one bin can stand for more logits than the list holds. So it is divided once more.
    usual_distance = (floor - base) * 0x1p-8F;
    base = floor;
  }
}

}  // namespace warpwise::kernels::detail
