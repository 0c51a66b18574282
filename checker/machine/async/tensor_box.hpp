// What one tensor copy moves: which bytes of the tensor go with which of shared memory.
#pragma once

#include "machine/async/tensor_map.hpp"
#include "machine/grid.hpp"

namespace checker::machine {

class tensor_box final : public copy_route {
 public:
  using coordinates = std::array<s32, tensor_map::most_dimensions>;

  /// `shared` is generic. Throws `fault` for a bad address.
  tensor_box(warp& w, int lane, const tensor_map& map, const coordinates& first, u64 shared, bool stores);

  /// Of the whole box, whether or not it is inside the tensor.
  u32 bytes() const { return static_cast<u32>(map_.row_count() * map_.row_bytes()); }
  std::vector<byte_range> global_ranges() const;
  std::vector<byte_range> shared_ranges() const;

  void gather(std::byte* to, store_buffer* stores) const override;
  void scatter(const std::byte* from, store_buffer* stores, const reduction& reduce) const override;

 private:
  /// The part of a row that is inside the tensor.
  struct row_part {
    u64 address;
    std::byte* host;
    /// In the box, as if it had no swizzle and no gaps.
    u32 offset;
    u32 bytes;
  };

  void add_row(warp& w, int lane, const coordinates& first, u32 row);
  /// From the start of the shared memory, for the start of a 16-byte chunk.
  u32 place_of(u32 offset) const;
  void round_to_tf32(std::byte* elements, u32 count) const;

  tensor_map map_;
  bool stores_;
  u64 shared_;
  std::byte* shared_host_ = nullptr;
  std::vector<row_part> parts_;
};

}  // namespace checker::machine
