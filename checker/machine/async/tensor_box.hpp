// What one tensor copy moves: which bytes of the tensor go with which of shared memory.
#pragma once

#include "machine/async/tensor_map.hpp"
#include "machine/grid.hpp"

namespace checker::machine {

/// How a copy chooses its rows: as a box of the tensor, as four rows that it names, or as the pixels that a filter's element meets in turn.
enum class box_mode { tile, four_rows, im2col };

/// Where in the tensor a copy starts.
struct box_place {
  box_mode mode;
  /// For four rows, the column and then the rows.
  std::array<s32, tensor_map::most_dimensions> first{};
  /// For im2col, the place of the element within the filter.
  tensor_map::per_image_dimension offsets{};
};

class tensor_box final : public copy_route {
 public:
  /// `shared` is generic. Throws `fault` for a bad address.
  tensor_box(warp& w, int lane, const tensor_map& map, const box_place& place, u64 shared, bool stores);

  /// Of the whole box, whether or not it is inside the tensor, and without padding.
  u32 bytes() const { return rows_ * map_.row_bytes(); }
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

  using coordinates = std::array<s64, tensor_map::most_dimensions>;

  void add_tile(warp& w, int lane, const box_place& place);
  void add_pixels(warp& w, int lane, const box_place& place);
  /// `first` is where the row starts in the tensor.
  void add_row(warp& w, int lane, const coordinates& first, u32 row);

  /// A chunk is 16 bytes of shared memory, which hold `chunk_payload_` bytes of the tensor.
  u32 chunk_count() const { return bytes() / chunk_payload_; }
  /// From the start of the shared memory.
  u32 place_of(u32 chunk) const;
  bool is_flipped(u32 place) const;
  void read_chunk(u32 chunk, std::byte* to) const;
  void write_chunk(u32 chunk, const std::byte* from) const;
  void round_to_tf32(std::byte* elements, u32 count) const;

  tensor_map map_;
  bool stores_;
  u32 rows_;
  u32 chunk_payload_;
  u32 shared_row_bytes_;
  u64 shared_;
  std::byte* shared_host_ = nullptr;
  std::vector<row_part> parts_;
};

}  // namespace checker::machine
