#include "machine/async/tensor_box.hpp"

#include <algorithm>
#include <cstring>

#include "machine/instructions/floats.hpp"
#include "machine/memory/addressing.hpp"
#include "machine/memory/store_buffer.hpp"

namespace checker::machine {
namespace {

constexpr u32 chunk_bytes = 16, shared_alignment = 128;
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

}  // namespace

tensor_box::tensor_box(warp& w, int lane, const tensor_map& map, const coordinates& first, u64 shared,
                       bool stores)
    : map_(map), stores_(stores), shared_(shared) {
  u32 end = 0;
  for (u32 offset = bytes() - std::min(bytes(), shared_alignment); offset < bytes(); offset += chunk_bytes)
    end = std::max(end, place_of(offset) + chunk_bytes);
  shared_host_ =
      locate_range(w, lane, ptx::state_space::cluster_shared, shared, end, shared_alignment, !stores).data;
  for (u32 row = 0; row < map.row_count(); ++row) add_row(w, lane, first, row);
}

void tensor_box::add_row(warp& w, int lane, const coordinates& first, u32 row) {
  const s64 size = map_.element().bytes();
  const s64 begin = std::max(first[0], 0);
  // An H100 stores whole chunks, and so writes past the end of a row that ends inside one.
  const u64 length = stores_ ? round_up(map_.sizes[0], chunk_bytes / size) : map_.sizes[0];
  const s64 end = std::min(s64{first[0]} + map_.box[0], static_cast<s64>(length));
  if (begin >= end) return;
  u64 address = map_.address + begin * size;
  u32 rest = row;
  for (int i = 1; i < map_.rank(); rest /= map_.count_in(i++)) {
    const s64 index = first[i] + s64{rest % map_.count_in(i)} * map_.steps[i];
    if (index < 0 || index >= static_cast<s64>(map_.sizes[i])) return;
    address += index * map_.strides[i - 1];
  }
  const auto count = static_cast<u32>((end - begin) * size);
  const located_bytes found = locate_range(w, lane, ptx::state_space::global, address, count, 1, stores_);
  w.block.cluster.pin(found.owner);
  parts_.push_back(
      {address, found.data, static_cast<u32>(row * map_.row_bytes() + (begin - first[0]) * size), count});
}

u32 tensor_box::place_of(u32 offset) const {
  if (map_.swizzle == 0) return offset;
  // A row that is narrower than its swizzle still takes the whole span.
  const u32 start = shared_offset_of(shared_), width = map_.row_bytes(), span = map_.swizzle_span();
  return swizzled(start + offset / width * span + offset % width, span, map_.swizzle_atom()) - start;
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
    for (u32 done = 0; done < count; done += chunk_bytes)
      ranges.push_back({shared_ + place_of(offset + done), std::min(count - done, chunk_bytes)});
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
    for (u32 offset = 0; offset < bytes(); offset += chunk_bytes)
      std::memcpy(to + offset, shared_host_ + place_of(offset), chunk_bytes);
    return;
  }
  for (u32 i = 0, end = bytes(); i < end; ++i)
    to[i] = map_.fills_with_nan != 0 ? nan_fill[i % 2] : std::byte{0};
  for (const row_part& each : parts_) {
    stores != nullptr ? stores->read(to + each.offset, each.host, each.bytes)
                      : static_cast<void>(std::memcpy(to + each.offset, each.host, each.bytes));
    if (map_.element().kind == ptx::type_kind::tf32) round_to_tf32(to + each.offset, each.bytes);
  }
}

void tensor_box::scatter(const std::byte* from, store_buffer* stores, const reduction& reduce) const {
  if (!stores_) {
    for (u32 offset = 0; offset < bytes(); offset += chunk_bytes)
      std::memcpy(shared_host_ + place_of(offset), from + offset, chunk_bytes);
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
