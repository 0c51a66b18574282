// Tries a launcher with every pair of its arguments overlapping.
#pragma once

#include "kernels/device_matrix.hpp"

namespace test {

struct argument {
  int bytes;
  bool is_written;
};

constexpr argument written(int bytes) { return {bytes, true}; }
constexpr argument only_read(int bytes) { return {bytes, false}; }

/// An address that converts to a pointer of any type.
struct place {
  std::uint8_t* address;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }

  template <class T>
  warpwise::matrix<T> as(int rows, int columns) const {
    return {reinterpret_cast<T*>(address), rows, columns};
  }
};

using places = std::vector<place>;

/// `launch(places)` calls the launcher. An argument that starts in another's last bytes must be refused if either is written, and
/// one that starts right after them must not be. All memory holds ones: NaN, or an index of -1.
template <class Launch>
void expect_overlaps_refused(const std::vector<argument>& arguments, Launch launch) {
  constexpr int room = 8192, alignment = 8;
  const device_buffer<std::uint8_t> memory(room * arguments.size());
  const bytes ones(room * arguments.size(), 0xff);
  const auto with_moved = [&](std::size_t moved, std::size_t into, int offset) {
    places all;
    for (std::size_t i = 0; i < arguments.size(); ++i) all.push_back({memory.data() + i * room});
    all[moved].address = all[into].address + offset;
    check(cudaMemcpy(memory.data(), ones.data(), ones.size(), cudaMemcpyHostToDevice));
    return launch(all);
  };
  for (std::size_t first = 0; first < arguments.size(); ++first) {
    const int last_bytes = (arguments[first].bytes - 1) / alignment * alignment;
    for (std::size_t second = 0; second < arguments.size(); ++second) {
      if (first == second || !(arguments[first].is_written || arguments[second].is_written)) continue;
      SCOPED_TRACE(testing::Message() << "argument " << second << " starts in argument " << first);
      EXPECT_TRUE(refused(with_moved(second, first, last_bytes), "overlap"));
      EXPECT_TRUE(same(memory.read(), ones));
      EXPECT_STREQ(with_moved(second, first, last_bytes + alignment).message(),
                   cudaGetErrorString(cudaSuccess));
    }
  }
}

}  // namespace test
