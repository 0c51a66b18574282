#include "device/products/arithmetic.hpp"

#include <Eigen/Core>

namespace checker::device {

std::vector<double> dense_product(const std::vector<double>& left, const std::vector<double>& right,
                                  std::ptrdiff_t rows, std::ptrdiff_t columns, std::ptrdiff_t terms) {
  using Eigen::MatrixXd;
  std::vector<double> sums(rows * columns);
  MatrixXd::Map(sums.data(), rows, columns).noalias() =
      MatrixXd::Map(left.data(), rows, terms) * MatrixXd::Map(right.data(), terms, columns);
  return sums;
}

}  // namespace checker::device
