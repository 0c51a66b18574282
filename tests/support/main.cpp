// usage: TEST [GoogleTest's options] [--only-from SOURCE]
// A program that joins several source files (see join_tests.py) runs the tests of one with --only-from.
#include <cstdio>
#include <set>
#include <string>
#include <string_view>

#include <cuda_runtime.h>
#include <gtest/gtest.h>

namespace {

/// Filters out the tests of every other file. It fails if that would lose a test of `source`, or leave none.
bool keep_only_tests_from(std::string_view source) {
  std::set<std::string> kept, others;
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *all.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const testing::TestInfo& test = *suite.GetTestInfo(j);
      (test.file() == source ? kept : others).insert(std::string(suite.name()) + "." + test.name());
    }
  }
  if (kept.empty()) {
    std::puts("No test of this program comes from that source file.");
    return false;
  }
  std::string filter = GTEST_FLAG_GET(filter);
  if (filter.find('-') == std::string::npos) filter += '-';
  for (const std::string& name : others) {
    if (kept.count(name) != 0) {
      std::printf("Two source files of this program have a test called %s. Rename one.\n", name.c_str());
      return false;
    }
    filter += ":" + name;
  }
  GTEST_FLAG_SET(filter, filter);
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  // A CUDA context does not survive fork(), so death tests must start afresh.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleTest(&argc, argv);
  if (argc == 3 && std::string_view(argv[1]) == "--only-from" && !keep_only_tests_from(argv[2])) return 1;
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
    std::printf("There is no GPU (%s). Run this under warpwise-check.\n", cudaGetErrorString(error));
    return 1;
  }
  return RUN_ALL_TESTS();
}
