#include "machine/instructions/box_operand.hpp"

#include <cstring>

#include <fmt/core.h>

#include "machine/async/tensor_map_bits.hpp"
#include "machine/memory/store_buffer.hpp"
#include "ptx/errors.hpp"

namespace checker::machine {
namespace {

tensor_map read_map(warp& w, int lane, u64 address) {
  if (window::contains(window::local, address) || window::contains(window::shared, address)) {
    reject_tensor_copy(
        w, lane,
        fmt::format("the tensor map is in {} memory, where the copy engine cannot read it",
                    window::contains(window::local, address) ? "the thread's local" : "shared"),
        "declare the kernel's parameter const __grid_constant__ and pass it on by reference, or keep the "
        "map in global memory");
  }
  tensor_map_bits bits;
  auto* to = reinterpret_cast<std::byte*>(&bits);
  const located_bytes from =
      locate_range(w, lane, ptx::state_space::generic, address, sizeof bits, tensor_map::alignment, false);
  store_buffer* stores = from.owner != nullptr ? w.block.cluster.stores : nullptr;
  stores != nullptr ? stores->read(to, from.data, sizeof bits)
                    : static_cast<void>(std::memcpy(to, from.data, sizeof bits));
  return bits.decoded();
}

[[noreturn]] void refuse_map(const warp& w, std::string_view feature) {
  throw refusal(fmt::format("{} uses a tensor map with {}, which is not simulated. Run this kernel on a GPU",
                            w.launch.program.name, feature));
}

}  // namespace

void reject_tensor_copy(const warp& w, int lane, std::string summary, std::string remedy) {
  raise_fault(w, lane, "copy-misuse", "starts a tensor copy", std::move(summary), std::move(remedy));
}

box_operand::box_operand(decoder& d, std::size_t which, box_use use) : use_(use) {
  // A prefetch changes nothing, whichever pixels it names.
  if (d.take_any({"im2col::w", "im2col::w::128", "im2col_no_offs::w"}) && use != box_use::prefetch)
    d.unsupported("the wide modes of im2col are not simulated");
  d.take("tile");
  const bool stores = use == box_use::store;
  if (d.take(stores ? "tile::scatter4" : "tile::gather4")) mode_ = box_mode::four_rows;
  if (d.take(stores ? "im2col_no_offs" : "im2col")) mode_ = box_mode::im2col;
  rank_ = d.take_one({"1d", "2d", "3d", "4d", "5d"}) + 1;

  const ptx::operand& whole = d.operand(which);
  d.require(whole.kind == ptx::operand_kind::address && whole.parts.size() == 2);
  map = d.address_of(whole.parts[0], ptx::state_space::generic);
  for (const ptx::operand& each : whole.parts[1].parts) coordinates_.push_back(d.input(each));
  d.require(mode_ == box_mode::four_rows ? rank_ == 2 && coordinates_.size() == 5
                                         : std::ssize(coordinates_) == rank_);
  if (mode_ != box_mode::im2col || stores || use == box_use::prefetch) return;
  for (const ptx::operand& each : d.parts(which + 2)) offsets_.push_back(d.input(each));
  d.require(std::ssize(offsets_) == rank_ - 2);
}

bool box_operand::is_same_for(warp& w, int lane, int other) const {
  return map.generic(w, lane) == map.generic(w, other) && std::ranges::all_of(coordinates_, [&](reg each) {
           return w.values(each)[lane] == w.values(each)[other];
         });
}

void box_operand::check_mode(const warp& w, int lane, const tensor_map& in) const {
  if (in.is_im2col != (mode_ == box_mode::im2col)) {
    reject_tensor_copy(w, lane,
                       in.is_im2col ? "a tiled copy uses an im2col map" : "an im2col copy uses a tiled map",
                       "encode the map for the copy's mode");
  }
  if (in.rank() != rank_) {
    reject_tensor_copy(w, lane,
                       fmt::format("a copy in {} dimensions uses a tensor map of {}", rank_, in.rank()),
                       "give the copy one coordinate for each dimension of the map");
  }
  if (mode_ == box_mode::four_rows && in.box[1] != 1) {
    reject_tensor_copy(
        w, lane, fmt::format("a gather or a scatter uses a tensor map whose box has {} rows", in.box[1]),
        "give the box one row; the instruction moves four such boxes");
  }
}

void box_operand::check_direction(const warp& w, int lane, const tensor_map& in) const {
  const bool stores = use_ == box_use::store;
  if (stores && in.element_kind == tensor_map::padded_4_bits) {
    reject_tensor_copy(w, lane, "padded 4-bit elements can be loaded, but not stored",
                       "pack them in shared memory, and store them as CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B");
  }
  if (!stores && in.element_kind == tensor_map::padded_6_bits && in.atomicity == tensor_map::atoms_of_64) {
    reject_tensor_copy(w, lane, "6-bit elements can be stored with atoms of 64 bytes, but not loaded",
                       "choose another swizzle");
  }
  if (use_ == box_use::load_to_cluster && w.world.model.arch / 10 == 12 &&
      (in.is_packed() || in.atomicity != tensor_map::atoms_of_16)) {
    reject_tensor_copy(w, lane,
                       "on sm_120, a copy to .shared::cluster has no packed elements and no wide atoms",
                       "name the destination as .shared::cta");
  }
}

void box_operand::check_start(const warp& w, int lane, const tensor_map& in, const box_place& place) const {
  if (const s32 least = std::ranges::min(place.first); use_ == box_use::store && least < 0) {
    reject_tensor_copy(w, lane, fmt::format("a tensor store starts at the coordinate {}", least),
                       "only loads may start before the tensor");
  }
  const s64 multiple = in.is_padded() ? 128 : 128 / in.element_bits();
  if (place.first[0] % multiple == 0) return;
  raise_fault(w, lane, "misaligned", "starts a tensor copy",
              in.is_packed()
                  ? fmt::format("a box starts {} elements into its rows; that must be a multiple of {}",
                                place.first[0], multiple)
                  : fmt::format("a box starts {} bytes into its rows; that must be a multiple of 16",
                                s64{place.first[0]} * in.element().bytes()),
              "round the innermost coordinate down, and skip the extra elements in shared memory");
}

void box_operand::check_filter(const warp& w, int lane, const tensor_map& in, const box_place& place) const {
  for (int i = 1; i < rank_ - 1; ++i) {
    const s32 lower = in.lower_corner[i - 1], offset = place.offsets[i - 1];
    if (place.first[i] < lower || place.first[i] > in.last_base_in(i)) {
      reject_tensor_copy(
          w, lane,
          fmt::format("an im2col copy starts at {} in dimension {}, where the map's corners allow {} to {}",
                      place.first[i], i, lower, in.last_base_in(i)),
          "give the place of the filter's first element as the coordinate, and the rest as the offset");
    }
    if (offset >= s32{1} << in.corner_bits()) {
      reject_tensor_copy(
          w, lane, fmt::format("an im2col offset of {} does not fit in {} bits", offset, in.corner_bits()),
          "use a smaller filter or dilation");
    }
    if (use_ == box_use::store && (lower < 0 || in.upper_corner[i - 1] > 0)) {
      reject_tensor_copy(w, lane, "an im2col store uses a map whose corners lie outside the image",
                         "give it a lower corner of 0 or more, and an upper corner of 0 or less");
    }
  }
}

std::pair<tensor_map, box_place> box_operand::checked(warp& w, int lane) const {
  const tensor_map in = read_map(w, lane, map.generic(w, lane));
  if (const auto feature = in.unsupported_feature()) refuse_map(w, *feature);
  if (const auto rule = in.broken_rule()) {
    if (w.world.model.arch == 103 && use_ == box_use::store && !in.is_garbage &&
        in.element_kind == tensor_map::padded_6_bits)
      refuse_map(w, "the looser rules that sm_103 has for stores of 6-bit elements");
    reject_tensor_copy(w, lane, fmt::format("the tensor map is not valid: {}", *rule),
                       "encode it with cuTensorMapEncodeTiled, and check the result");
  }
  check_mode(w, lane, in);
  check_direction(w, lane, in);

  box_place place{mode_};
  for (std::size_t i = 0; i < coordinates_.size(); ++i)
    place.first[i] = static_cast<s32>(w.values(coordinates_[i])[lane]);
  for (std::size_t i = 0; i < offsets_.size(); ++i)
    place.offsets[i] = static_cast<u16>(w.values(offsets_[i])[lane]);
  check_start(w, lane, in, place);
  if (mode_ == box_mode::im2col) check_filter(w, lane, in, place);
  return {in, place};
}

}  // namespace checker::machine
