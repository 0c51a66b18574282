// What the kernel of `sample` and `verify_draft` is given.
//
// The kernel works on chains. A chain has a row of logits for each of its draft tokens, and one more. For `sample` there are no drafts.
#pragma once

#include <warpwise/kernels/sample_settings.cuh>

namespace warpwise::kernels::detail {

inline constexpr int most_drafts = 32, most_biased = 1024;

/// The plain kernel takes one step, and makes no adjustments but the mask. That leaves it registers for two blocks on each SM.
template <class T, bool IsPlain>
struct sampling_form {
  using element = T;
  static constexpr bool is_plain = IsPlain;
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

  bool is_plain() const { return !reports && !adjusts && drafts.columns == 0 && token_counts == nullptr; }

  WARPWISE_DEVICE int draft_count() const { return static_cast<int>(drafts.columns); }
  WARPWISE_DEVICE std::int64_t row_at(int position) const {
    return std::int64_t{blockIdx.x} * (draft_count() + 1) + position;
  }

  /// It is -1 from the chain's last row on, and for a draft that is not a token.
  WARPWISE_DEVICE int draft_at(int position) const {
    const int draft =
        drafts.first.load_or(position < draft_count(), blockIdx.x * drafts.stride + position, -1);
    return draft >= 0 && draft < logits.columns ? draft : -1;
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

}  // namespace warpwise::kernels::detail
