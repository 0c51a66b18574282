#pragma once

#include <filesystem>
#include <string>

namespace checker::cli {

/// Where a report goes. From its construction on, the path holds this run's whole report or none.
/// Throws std::runtime_error.
class report_file {
 public:
  explicit report_file(std::filesystem::path path);

  void write(const std::string& text) const;

 private:
  std::filesystem::path path_;
  /// A link, a device or a mounted file cannot be replaced by another.
  bool is_written_in_place_;
};

/// For a command line that is wrong, where the path may as well name a source. Leaves anything but a report alone.
void remove_if_report(const std::filesystem::path& path);

}  // namespace checker::cli
