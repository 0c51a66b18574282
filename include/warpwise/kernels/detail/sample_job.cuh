// What the kernel of `sample` and `verify_draft` is given.
//
// The kernel works on chains. A chain has a row of logits for each of its draft tokens, and one more. For `sample` there are no drafts.
// The chain is `blockIdx.x`. Its blocks take its rows one after another, unless the grid has blocks for each row, along z.
#pragma once

#include <warpwise/kernels/detail/segments.cuh>
#include <warpwise/kernels/sample_settings.cuh>

namespace warpwise::kernels::detail {

inline constexpr int most_drafts = 32, most_biased = 1024;

/// Three kernels draw the same tokens. Only the general one makes adjustments and reports, so the others have registers for two blocks
/// on each SM. The plain one has no drafts, and the lean one has no top-k.
enum class sampler { lean, plain, general };

template <class T, sampler Kernel>
struct sampling_form {
  using element = T;
  static constexpr bool is_general = Kernel == sampler::general;
  static constexpr bool has_drafts = Kernel != sampler::plain;
  static constexpr bool is_lean = Kernel == sampler::lean;
};

template <class T>
struct sample_job {
  /// A row for each chain, with a column for each of its rows of logits.
  index_matrix tokens;
  matrix<const T> logits;
  sample_settings settings;
  const_integer_matrix drafts = matrix<const int>{};
  matrix<const float> draft_probabilities{};
  int* token_counts = nullptr;
  /// Whether what is asked about a row takes a step of its own after the draw.
  bool reports = false;
  bool adjusts = false;
  /// Otherwise the first step is planned while the previous kernel ends.
  bool plans_from_memory = false;

  // The members below are only for the lean kernel.

  /// Whether its fast loop applies: the segments are the shortest, there is no mask, and all rows are whole, aligned vectors.
  bool is_in_vectors = false;
  /// Whether it reads a chain's next row while it judges the present one.
  bool reads_ahead = false;
  segments parts{};

  bool is_plain() const { return !reports && !adjusts && drafts.columns == 0 && token_counts == nullptr; }

  WARPWISE_DEVICE int draft_count() const { return static_cast<int>(drafts.columns); }
  WARPWISE_DEVICE static bool has_rows_at_once() { return gridDim.z > 1; }
  WARPWISE_DEVICE static int first_position() { return static_cast<int>(blockIdx.z); }
  WARPWISE_DEVICE std::int64_t row_at(int position) const {
    return std::int64_t{blockIdx.x} * (draft_count() + 1) + position;
  }

  /// It is -1 from the chain's last row on, and for a draft that is not a token.
  WARPWISE_DEVICE int draft_at(int position) const {
    const int draft =
        drafts.first.load_or(position < draft_count(), blockIdx.x * drafts.stride + position, -1);
    return draft >= 0 && draft < logits.columns ? draft : -1;
  }

  /// It is null if there are none for that row.
  WARPWISE_DEVICE const float* draft_probabilities_at(int position) const {
    return draft_probabilities.data != nullptr && position < draft_count()
               ? draft_probabilities.row(row_at(position) - blockIdx.x)
               : nullptr;
  }

  /// It is -1 for a chain that only pads the batch.
  WARPWISE_DEVICE int load_request() const {
    const auto& [of_rows, count] = settings.requests;
    if (of_rows.words == nullptr) return static_cast<int>(blockIdx.x);
    const int request = of_rows.load_or(true, blockIdx.x, 0);
    return request >= 0 && request < count ? request : -1;
  }
};

template <class Form>
using job_of = sample_job<typename Form::element>;

template <class T>
WARPWISE_DEVICE const T* place_of(const row_setting<T>& setting, int request) {
  return setting.values +
         (setting.is_by_request ? static_cast<unsigned>(request) : blockIdx.x) * setting.stride;
}

/// The setting of the block's chain.
template <class T>
WARPWISE_DEVICE T setting_for(const row_setting<T>& setting, int request) {
  return load_or(setting.is_on_device, place_of(setting, request), setting.value, space::global);
}

WARPWISE_DEVICE int setting_for(const row_setting<int>& setting, int request) {
  return load_integer_or(setting.is_on_device, place_of(setting, request), setting.is_wide, setting.value);
}

/// Brings the chain's settings into L2 while the previous kernel ends. Without a list of requests, the chain's number is its request's.
template <class T>
WARPWISE_DEVICE void prefetch_settings(const sample_job<T>& job) {
  const sample_settings& settings = job.settings;
  if (selecting_block::rank() != selecting_threads - 1 || settings.requests.of_rows.words != nullptr) return;
  const auto fetch = [](const auto&... each) {
    ((each.is_on_device ? prefetch(place_of(each, static_cast<int>(blockIdx.x))) : void()), ...);
  };
  fetch(settings.seed, settings.offset, settings.temperature, settings.top_k, settings.top_p, settings.min_p);
  if (const const_integers first = job.drafts.first; job.draft_count() > 0)
    prefetch(first.words + blockIdx.x * job.drafts.stride * (first.is_wide ? 2 : 1));
}

}  // namespace warpwise::kernels::detail
