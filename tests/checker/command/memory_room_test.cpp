#include "cli/memory_room.hpp"

#include <fstream>

#include <gtest/gtest.h>
#include <unistd.h>

namespace {

namespace fs = std::filesystem;
using checker::cli::memory_room;

constexpr std::uint64_t mebibyte = 1 << 20;

class memory_on_mock_system : public testing::Test {
 protected:
  void SetUp() override { set_available(8000); }
  void TearDown() override { fs::remove_all(root); }

  void put(const fs::path& file, const std::string& text) const {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text << '\n';
  }
  void put_mebibytes(const fs::path& file, std::uint64_t count, const std::string& key = "") const {
    put(file, key + std::to_string(count * mebibyte));
  }
  void set_available(std::uint64_t mebibytes) const {
    put("proc/meminfo",
        "MemFree: 1 kB\nMemAvailable: " + std::to_string(mebibytes * 1024) + " kB\nSwapFree: 0 kB");
  }

  const fs::path root = fs::temp_directory_path() / ("memory-room-" + std::to_string(getpid()));
};

TEST_F(memory_on_mock_system, RunsOutWithTheMachine) {
  const memory_room room(root);
  EXPECT_EQ(room.bytes_at_start(), 8000 * mebibyte);
  set_available(300);
  EXPECT_FALSE(room.has_run_out());
  set_available(200);
  EXPECT_TRUE(room.has_run_out());
}

TEST_F(memory_on_mock_system, SmallMachineIsNotOutAtItsStart) {
  set_available(200);
  EXPECT_FALSE(memory_room(root).has_run_out());
}

TEST_F(memory_on_mock_system, RunsOutWithAParentGroupButNotByCachedFiles) {
  put("proc/self/cgroup", "0::/jobs/ours");
  put("sys/fs/cgroup/jobs/ours/memory.max", "max");
  put_mebibytes("sys/fs/cgroup/jobs/memory.max", 2000);
  put_mebibytes("sys/fs/cgroup/jobs/memory.current", 100);
  const memory_room room(root);
  EXPECT_EQ(room.bytes_at_start(), 1900 * mebibyte);
  put_mebibytes("sys/fs/cgroup/jobs/memory.current", 1990);
  EXPECT_TRUE(room.has_run_out());
  put_mebibytes("sys/fs/cgroup/jobs/memory.stat", 900, "inactive_file ");
  EXPECT_FALSE(room.has_run_out());
}

TEST_F(memory_on_mock_system, ReadsOldGroupsInAContainer) {
  put("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc");
  put_mebibytes("sys/fs/cgroup/memory/memory.limit_in_bytes", 1000);
  put_mebibytes("sys/fs/cgroup/memory/memory.usage_in_bytes", 100);
  EXPECT_EQ(memory_room(root).bytes_at_start(), 900 * mebibyte);
}

}  // namespace
