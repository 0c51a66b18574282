// Whether a launcher's arguments share memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include <warpwise/host/head_matrix.cuh>

namespace warpwise {
namespace detail {

/// The bytes of a matrix, as runs of equal length that are in order and apart. Heads are several shifted copies of such runs.
/// An empty or invalid matrix has none.
class footprint {
 public:
  constexpr footprint() = default;

  template <class T>
  explicit footprint(const matrix<T>& values) {
    if (values.empty() || !validate(matrix<const T>(values)).ok()) return;
    constexpr std::int64_t element = sizeof(T);
    first_ = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(values.data));
    runs_ = values.rows;
    length_ = values.columns * element;
    stride_ = runs_ > 1 ? values.stride * element : length_;
    join_runs_that_touch();
  }

  template <class T>
  explicit footprint(const head_matrix<T>& values) {
    if (values.empty() || !validate(head_matrix<const T>(values)).ok()) return;
    if (values.is_even()) {
      *this = footprint(matrix<T>{values.data, values.rows, values.columns, values.stride});
      return;
    }
    const bool are_heads_closer = values.stride < values.token_stride;
    const matrix<T> close = are_heads_closer ? values.first_token() : values.first_heads();
    *this = footprint(are_heads_closer ? values.first_heads() : values.first_token());
    copies_ = close.stride != 0 ? close.rows : 1;
    copy_stride_ = close.stride * std::int64_t{sizeof(T)};
  }

  /// Exact, so that slices of one matrix may interleave. It takes constant time unless runs of different strides do, or heads.
  bool meets(const footprint& other) const {
    if (copies_ > 1) return any_copy_meets(other);
    if (other.copies_ > 1) return other.any_copy_meets(*this);
    if (runs_ == 0 || other.runs_ == 0 || end() <= other.first_ || other.end() <= first_) return false;
    if (runs_ > other.runs_) return other.meets(*this);
    const std::int64_t from = first_run_past(other.first_);
    // With one stride, all the runs that are inside the other's span lie alike, and the second of these is one of them.
    const std::int64_t to = stride_ == other.stride_ ? std::min(from + 2, runs_) : runs_;
    for (std::int64_t run = from; run < to && start_of(run) < other.end(); ++run)
      if (other.start_of(other.first_run_past(start_of(run))) < start_of(run) + length_) return true;
    return false;
  }

 private:
  void join_runs_that_touch() {
    if (stride_ > length_) return;
    stride_ = length_ = end() - first_;
    runs_ = 1;
  }

  bool any_copy_meets(const footprint& other) const {
    footprint one = *this;
    one.copies_ = 1;
    footprint hull = one;
    hull.length_ += (copies_ - 1) * copy_stride_;
    hull.join_runs_that_touch();
    if (!hull.meets(other)) return false;
    for (std::int64_t i = 0; i < copies_; ++i, one.first_ += copy_stride_)
      if (one.meets(other)) return true;
    return false;
  }

  std::int64_t start_of(std::int64_t run) const { return first_ + run * stride_; }
  std::int64_t end() const { return start_of(runs_ - 1) + length_; }

  /// The first run that ends after an address, which is below `end()`.
  std::int64_t first_run_past(std::int64_t address) const {
    return address < first_ + length_ ? 0 : (address - first_ - length_) / stride_ + 1;
  }

  std::int64_t first_ = 0;
  std::int64_t runs_ = 0;
  std::int64_t length_ = 0;
  std::int64_t stride_ = 0;
  std::int64_t copies_ = 1;
  std::int64_t copy_stride_ = 0;
};

}  // namespace detail

/// Whether the first `matrix` or `head_matrix` shares a byte with any of the others. The gaps between rows do not count, so slices of different
/// columns do not overlap. A matrix that could not be read, such as a null one, overlaps nothing.
template <class Matrix, class... Others>
bool overlaps(const Matrix& first, const Others&... others) {
  const detail::footprint bytes(first);
  return (bytes.meets(detail::footprint(others)) || ...);
}

}  // namespace warpwise
