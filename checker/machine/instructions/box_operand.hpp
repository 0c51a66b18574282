// The operand `[map, {coordinates}]` of a tensor copy, and the rules that a copy must keep with its map.
#pragma once

#include "machine/async/tensor_box.hpp"
#include "machine/code/decoder.hpp"

namespace checker::machine {

/// A `load` names its destination as `.shared::cta`, and a `load_to_cluster` as `.shared::cluster`.
enum class box_use { load, load_to_cluster, store, prefetch };

class box_operand {
 public:
  /// It also takes the copy's mode and, for an im2col load, the offsets that follow the barrier.
  box_operand(decoder& d, std::size_t which, box_use use);

  address_operand map;

  bool has_offsets() const { return !offsets_.empty(); }
  bool is_same_for(warp& w, int lane, int other) const;

  /// Reads a lane's map and coordinates. Throws `fault` if they break a rule, and `refusal` if they are not simulated.
  std::pair<tensor_map, box_place> checked(warp& w, int lane) const;

 private:
  void check_mode(const warp& w, int lane, const tensor_map& in) const;
  void check_direction(const warp& w, int lane, const tensor_map& in) const;
  void check_start(const warp& w, int lane, const tensor_map& in, const box_place& place) const;
  void check_filter(const warp& w, int lane, const tensor_map& in, const box_place& place) const;

  box_use use_;
  box_mode mode_ = box_mode::tile;
  int rank_ = 0;
  std::vector<reg> coordinates_;
  std::vector<reg> offsets_;
};

/// Ends the run with a finding.
[[noreturn]] void reject_tensor_copy(const warp& w, int lane, std::string summary, std::string remedy);

}  // namespace checker::machine
