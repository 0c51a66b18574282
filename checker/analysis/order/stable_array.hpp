#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <vector>

namespace checker::analysis {

/// Its items never move, so any thread may use those that it knows of while one thread adds more.
template <class Item>
class stable_array {
 public:
  std::size_t size() const { return size_; }

  const Item& operator[](std::size_t i) const { return starts_[chunk_of(i)][offset_of(i)]; }
  Item& operator[](std::size_t i) { return starts_[chunk_of(i)][offset_of(i)]; }

  void push_back(Item item) {
    std::vector<Item>& chunk = chunks_[chunk_of(size_)];
    const bool is_first = chunk.empty();
    if (is_first) chunk.reserve(size_ + first_chunk);
    chunk.push_back(std::move(item));
    if (is_first) starts_[chunk_of(size_)] = chunk.data();
    ++size_;
  }

  void clear() {
    for (std::size_t i = chunk_of(0); i <= chunk_of(size_); ++i) chunks_[i] = std::vector<Item>();
    size_ = 0;
  }

 private:
  /// Each later chunk is twice as long as the one before.
  static constexpr std::size_t first_chunk = 64;
  static constexpr std::size_t chunk_count = 40;

  static std::size_t chunk_of(std::size_t i) { return std::bit_width((i + first_chunk) | 1) - 1; }
  static std::size_t offset_of(std::size_t i) { return (i + first_chunk) ^ std::size_t{1} << chunk_of(i); }

  /// Apart from the vectors, so that adding an item does not take from readers the cache line that they need.
  alignas(64) std::array<Item*, chunk_count> starts_{};
  std::array<std::vector<Item>, chunk_count> chunks_;
  std::size_t size_ = 0;
};

}  // namespace checker::analysis
