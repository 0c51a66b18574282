// One matrix of a product, at a known address.
#pragma once

#include "device/products/product.hpp"
#include "device/transfers.hpp"

namespace checker::device {

/// A matrix's elements, a column after another.
struct matrix_values {
  std::vector<double> numbers;
  /// Which of them nothing has written, or depend on such a one.
  std::vector<bool> is_garbage;
};

class placed_matrix {
 public:
  /// `first` is the address of its first element. It must have one.
  placed_matrix(const strided_matrix& form, machine::u64 first, machine::s64 rows, machine::s64 columns);

  /// From its first byte to its last.
  analysis::host_range extent() const;
  bool has_bytes_of(const placed_matrix& other) const {
    return start_.start == other.start_.start && start_.pitches == other.start_.pitches &&
           size_.width == other.size_.width;
  }
  void add_ranges(std::vector<analysis::host_range>& ranges, bool writes) const;

  /// These need its extent to be in one allocation.
  matrix_values read(platform& p) const;
  void write(platform& p, const matrix_values& values) const;

 private:
  /// Calls `visit(index in matrix_values, offset in bytes)` for each element.
  template <class Visit>
  void for_each_element(Visit visit) const;

  strided_matrix form_;
  machine::s64 rows_;
  machine::s64 columns_;
  /// The same bytes, as a copy would name them.
  pitched start_;
  box size_;
};

}  // namespace checker::device
