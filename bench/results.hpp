#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace bench {

struct measurement {
  std::string benchmark;
  std::string case_name;
  std::string implementation;
  double nanoseconds;
};

/// One GPU's table of figures, kept as a CSV file.
class results {
 public:
  /// Prints a case's measurements, each beside the first, and keeps them.
  void add_case(const std::vector<measurement>& measurements);

  /// Replaces the lines of the benchmarks that ran, and keeps the others.
  void merge_into(const std::filesystem::path& file) const;

 private:
  std::vector<measurement> measurements_;
};

}  // namespace bench
