// Pinned and managed memory is mapped twice: once for the program, and once for the simulator. The program's pages can
// so stay closed to all its threads while kernels and copies run.
#pragma once

#include <cstddef>

namespace checker::machine {

class twin_pages {
 public:
  /// Whole pages of zeros. Throws std::bad_alloc.
  explicit twin_pages(std::size_t bytes);
  twin_pages(const twin_pages&) = delete;
  twin_pages& operator=(const twin_pages&) = delete;
  ~twin_pages();

  std::byte* for_program() const { return own_.for_program; }
  std::byte* for_simulator() const { return own_.for_simulator; }

 private:
  struct mappings {
    std::byte* for_program = nullptr;
    std::byte* for_simulator = nullptr;
    std::size_t bytes = 0;
    /// The child of a fork shares the pages with this process, and must neither hand them out nor clear them.
    int process = 0;

    static mappings create(std::size_t bytes);
    void unmap() const;
  };

  /// Small allocations are cut from this, since a process can have only some 65,000 mappings.
  static mappings spare;

  mappings own_;
};

}  // namespace checker::machine
