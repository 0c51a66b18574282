#include "results.hpp"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iomanip>
#include <stdexcept>

namespace bench {

void results::add_case(const std::vector<measurement>& measurements) {
  const measurement& first = measurements.front();
  std::printf("%s, %s\n", first.benchmark.c_str(), first.case_name.c_str());
  for (const measurement& each : measurements) {
    std::printf("  %-28s %11.1f ns", each.implementation.c_str(), each.nanoseconds);
    if (&each != &first) {
      std::printf("   %s / this = %.3f", first.implementation.c_str(), first.nanoseconds / each.nanoseconds);
    }
    std::printf("\n");
    measurements_.push_back(each);
  }
  std::fflush(stdout);
}

void results::merge_into(const std::filesystem::path& file) const {
  std::vector<std::string> kept;
  std::ifstream old(file);
  std::string line;
  std::getline(old, line);
  while (std::getline(old, line)) {
    const std::string benchmark = line.substr(0, line.find(','));
    const auto same = [&](const measurement& each) { return each.benchmark == benchmark; };
    if (std::none_of(measurements_.begin(), measurements_.end(), same)) kept.push_back(line);
  }

  std::filesystem::create_directories(file.parent_path());
  std::ofstream out(file);
  out << "benchmark,case,implementation,nanoseconds\n" << std::fixed << std::setprecision(1);
  for (const std::string& each : kept) out << each << '\n';
  for (const measurement& each : measurements_) {
    out << each.benchmark << ',' << each.case_name << ',' << each.implementation << ',' << each.nanoseconds
        << '\n';
  }
  if (!out.flush()) throw std::runtime_error("cannot write " + file.string());
}

}  // namespace bench
