#pragma once

#include <filesystem>
#include <string>

namespace checker::cli {

/// Where a report goes. From its construction on, the path holds this run's whole report or none.
/// Throws std::runtime_error, also if the path holds anything but an earlier report.
class report_file {
 public:
  explicit report_file(std::filesystem::path path);
  report_file(const report_file&) = delete;
  report_file& operator=(const report_file&) = delete;
  ~report_file();

  void write(const std::string& text) const;

 private:
  std::filesystem::path path_;
  /// The path is the standard output or error, which may hold other text.
  bool appends_;
  /// Where the report is written before it takes its name. Empty if it is written in place.
  std::filesystem::path draft_;
};

/// For a command line that is wrong, where the path may as well name a source. Leaves anything but a report alone.
void remove_if_report(const std::filesystem::path& path);

}  // namespace checker::cli
