// The command and all processes of the program meet in a temporary folder. The loader uses these names too,
// and can link no library.
#pragma once

namespace checker::report {

inline constexpr const char* folder_variable = "WARPWISE_CHECK_FOLDER";
/// Set while a test runs, whose folder gets a copy of the results.
inline constexpr const char* test_folder_variable = "WARPWISE_CHECK_TEST_FOLDER";

/// One message on each line.
inline constexpr const char* refusals_file = "refusals";

/// A link to a file in memory, in which processes keep what they share.
inline constexpr const char* common_memory_file = "common_memory";

inline constexpr int exit_usage = 64;
inline constexpr int exit_findings = 66;
inline constexpr int exit_refused = 69;
/// As timeout(1) has it.
inline constexpr int exit_timed_out = 124;

}  // namespace checker::report
