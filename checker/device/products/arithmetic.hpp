#pragma once

#include <cstddef>
#include <vector>

namespace checker::device {

/// The elements lie a column after another.
std::vector<double> dense_product(const std::vector<double>& left, const std::vector<double>& right,
                                  std::ptrdiff_t rows, std::ptrdiff_t columns, std::ptrdiff_t terms);

}  // namespace checker::device
