#include "machine/async/tensor_box.hpp"

#include <algorithm>
#include <cstring>

#include "machine/instructions/floats.hpp"
#include "machine/memory/addressing.hpp"
#include "machine/memory/store_buffer.hpp"

namespace checker::machine {
namespace {

constexpr u32 chunk_bytes = 16, swizzled_line_bytes = 128;
/// In every 16 bits, whatever the type.
constexpr std::array nan_fill{std::byte{0xf7}, std::byte{0x7f}};

std::vector<byte_range> joined(std::vector<byte_range> ranges) {
  std::ranges::sort(ranges, {}, &byte_range::address);
  std::vector<byte_range> result;
  for (const byte_range& each : ranges) {
    if (result.empty() || each.address > result.back().address + result.back().bytes) result.push_back(each);
    result.back().bytes = std::max(result.back().bytes, each.address + each.bytes - result.back().address);
  }
  return result;
}

void swap_halves(std::byte* chunk) {
  std::swap_ranges(chunk, chunk + chunk_bytes / 2, chunk + chunk_bytes / 2);
}

/// A store takes each 6-bit element from a byte of its own, although a load puts 16 of them side by side.
void pack_6_bits(const std::byte* chunk, std::byte* to) {
  for (u32 first = 0; first < chunk_bytes; first += 4, to += 3) {
    u32 packed = 0;
    for (u32 i = 0; i < 4; ++i) packed |= (std::to_integer<u32>(chunk[first + i]) & 0x3f) << 6 * i;
    std::memcpy(to, &packed, 3);
  }
}

}  // namespace

tensor_box::tensor_box(warp& w, int lane, const tensor_map& map, const box_place& place, u64 shared,
                       bool stores)
    : map_(map),
      stores_(stores),
      rows_(place.mode == box_mode::four_rows ? 4 : static_cast<u32>(map.row_count())),
      chunk_payload_(map.is_padded() ? chunk_bytes * map.element_bits() / 8 : chunk_bytes),
      shared_row_bytes_(map.shared_row_bytes()),
      shared_(shared) {
  u32 end = 0;
  for (u32 chunk = chunk_count() - std::min(chunk_count(), swizzled_line_bytes / chunk_bytes);
       chunk < chunk_count(); ++chunk)
    end = std::max(end, place_of(chunk) + chunk_bytes);
  shared_host_ =
      locate_range(w, lane, ptx::state_space::cluster_shared, shared, end, swizzled_line_bytes, !stores).data;
  switch (place.mode) {
    case box_mode::tile: add_tile(w, lane, place); break;
    case box_mode::im2col: add_pixels(w, lane, place); break;
    case box_mode::four_rows:
      for (u32 row = 0; row < rows_; ++row) add_row(w, lane, {place.first[0], place.first[1 + row]}, row);
  }
}

void tensor_box::add_tile(warp& w, int lane, const box_place& place) {
  for (u32 row = 0; row < rows_; ++row) {
    coordinates first{place.first[0]};
    u32 rest = row;
    for (int i = 1; i < map_.rank(); rest /= map_.count_in(i++))
      first[i] = place.first[i] + s64{rest % map_.count_in(i)} * map_.steps[i];
    add_row(w, lane, first, row);
  }
}

// The filter moves along the width by its step. Past the upper corner it starts again at the lower one, a step further in the next dimension, and
// at last in the next image.
void tensor_box::add_pixels(warp& w, int lane, const box_place& place) {
  const int images = map_.rank() - 1;
  coordinates base{};
  std::ranges::copy(place.first, base.begin());
  for (u32 row = 0; row < rows_; ++row) {
    coordinates pixel = base;
    for (int i = 1; i < images; ++i) pixel[i] += place.offsets[i - 1];
    add_row(w, lane, pixel, row);
    int i = 1;
    for (; i < images && base[i] + map_.steps[i] > map_.last_base_in(i); ++i)
      base[i] = map_.lower_corner[i - 1];
    base[i] += i < images ? map_.steps[i] : 1;
  }
}

void tensor_box::add_row(warp& w, int lane, const coordinates& first, u32 row) {
  const s64 bits = map_.element_bits();
  const s64 start = first[0] * bits / 8;
  // An H100 stores whole chunks, and so writes past the end of a row that ends inside one.
  const auto length = static_cast<s64>(round_up(map_.sizes[0] * bits / 8, stores_ ? chunk_bytes : 1));
  const s64 begin = std::max<s64>(start, 0), end = std::min(start + map_.row_bytes(), length);
  if (begin >= end) return;
  u64 address = map_.address + begin;
  for (int i = 1; i < map_.rank(); ++i) {
    if (first[i] < 0 || first[i] >= static_cast<s64>(map_.sizes[i])) return;
    address += first[i] * map_.strides[i - 1];
  }
  const auto count = static_cast<u32>(end - begin);
  const located_bytes found = locate_range(w, lane, ptx::state_space::global, address, count, 1, stores_);
  w.block.cluster.pin(found.owner);
  parts_.push_back(
      {address, found.data, static_cast<u32>(s64{row} * map_.row_bytes() + begin - start), count});
}

u32 tensor_box::place_of(u32 chunk) const {
  const u32 offset = chunk * chunk_bytes;
  if (map_.swizzle == 0) return offset;
  // A row that is narrower than its swizzle still takes the whole span.
  const u32 start = shared_offset_of(shared_), width = shared_row_bytes_, span = map_.swizzle_span();
  return swizzled(start + offset / width * span + offset % width, span, map_.swizzle_atom()) - start;
}

// The manual says only that every other line is flipped. No other swizzle changes the first line of its pattern, so these are taken to be the odd lines.
bool tensor_box::is_flipped(u32 place) const {
  return map_.atomicity == tensor_map::flipped_atoms_of_32 &&
         (shared_ + place) / swizzled_line_bytes % 2 != 0;
}

void tensor_box::read_chunk(u32 chunk, std::byte* to) const {
  const u32 place = place_of(chunk);
  const std::byte* from = shared_host_ + place;
  if (map_.element_kind == tensor_map::padded_6_bits) return pack_6_bits(from, to);
  std::memcpy(to, from, chunk_bytes);
  if (is_flipped(place)) swap_halves(to);
}

void tensor_box::write_chunk(u32 chunk, const std::byte* from) const {
  const u32 place = place_of(chunk);
  std::byte* to = shared_host_ + place;
  std::memcpy(to, from, chunk_payload_);
  if (map_.is_padded()) fill_with_garbage({to + chunk_payload_, chunk_bytes - chunk_payload_});
  if (is_flipped(place)) swap_halves(to);
}

std::vector<byte_range> tensor_box::global_ranges() const {
  std::vector<byte_range> ranges;
  ranges.reserve(parts_.size());
  for (const row_part& each : parts_) ranges.push_back({each.address, each.bytes});
  return joined(std::move(ranges));
}

std::vector<byte_range> tensor_box::shared_ranges() const {
  std::vector<byte_range> ranges;
  const auto add = [&](u32 offset, u32 count) {
    for (u32 chunk = offset / chunk_payload_, end = (offset + count) / chunk_payload_; chunk < end; ++chunk)
      ranges.push_back({shared_ + place_of(chunk), chunk_bytes});
  };
  if (!stores_) add(0, bytes());
  for (const row_part& each : stores_ ? parts_ : std::vector<row_part>()) add(each.offset, each.bytes);
  return joined(std::move(ranges));
}

void tensor_box::round_to_tf32(std::byte* elements, u32 count) const {
  for (u32 done = 0; done < count; done += sizeof(u32)) {
    u32 bits = 0;
    std::memcpy(&bits, elements + done, sizeof bits);
    bits = static_cast<u32>(from_double(to_double(bits, ptx::f32), map_.element()));
    std::memcpy(elements + done, &bits, sizeof bits);
  }
}

void tensor_box::gather(std::byte* to, store_buffer* stores) const {
  if (stores_) {
    for (u32 chunk = 0, end = chunk_count(); chunk < end; ++chunk, to += chunk_payload_)
      read_chunk(chunk, to);
    return;
  }
  const bool rounds = map_.element().kind == ptx::type_kind::tf32;
  std::memset(to, 0, bytes());
  for (u32 i = 0, end = map_.fills_with_nan != 0 ? bytes() : 0; i < end; ++i) to[i] = nan_fill[i % 2];
  for (const row_part& each : parts_) {
    stores != nullptr ? stores->read(to + each.offset, each.host, each.bytes)
                      : static_cast<void>(std::memcpy(to + each.offset, each.host, each.bytes));
    if (rounds) round_to_tf32(to + each.offset, each.bytes);
  }
}

void tensor_box::scatter(const std::byte* from, store_buffer* stores, const reduction& reduce) const {
  if (!stores_) {
    for (u32 chunk = 0, end = chunk_count(); chunk < end; ++chunk, from += chunk_payload_)
      write_chunk(chunk, from);
    return;
  }
  for (const row_part& each : parts_) {
    if (reduce) {
      reduce(each.host, from + each.offset, each.bytes);
    } else if (stores != nullptr) {
      stores->write(each.host, from + each.offset, each.bytes);
    } else {
      std::memcpy(each.host, from + each.offset, each.bytes);
    }
  }
}

}  // namespace checker::machine
