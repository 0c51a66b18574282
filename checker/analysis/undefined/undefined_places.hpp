// Where undefined values are kept: in registers and in shared memory.
#pragma once

#include <algorithm>
#include <cstring>

#include "analysis/block_state.hpp"

namespace checker::analysis {

/// One warp's registers that hold undefined values.
class undefined_registers {
  using taint = undefined_state::taint;
  using partial_taint = undefined_state::partial_taint;

 public:
  explicit undefined_registers(machine::warp& w)
      : w_(w),
        all_(state_of(w.block).undefined.registers),
        partial_(state_of(w.block).undefined.partial_registers) {}

  template <class Register>
  taint of(Register which, lane_mask lanes) const {
    if (!w_.is_watched) return {};
    const auto found = all_[w_.index].find(name_of(which));
    return found == all_[w_.index].end() ? taint{} : taint{found->second.lanes & lanes, found->second.from};
  }

  /// The lanes get the value, which is defined in all but `value.lanes`.
  template <class Register>
  void set(Register which, lane_mask lanes, const taint& value) {
    if (!w_.is_watched && value.lanes == 0) return;
    make_room();
    if (!partial_[w_.index].empty()) clear_partial(name_of(which), lanes);
    auto& own = all_[w_.index];
    const lane_mask undefined = (of(which, ~lanes).lanes) | value.lanes;
    if (undefined == 0) {
      own.erase(name_of(which));
    } else {
      taint& kept = own[name_of(which)];
      kept = {undefined, value.lanes != 0 ? value.from : kept.from};
    }
    w_.is_watched = !own.empty() || !partial_[w_.index].empty();
  }

  bool has_partial() const { return w_.is_watched && !partial_[w_.index].empty(); }
  /// Null if no lane's value is partly undefined.
  const partial_taint* partial_of(machine::reg which) const {
    if (!has_partial()) return nullptr;
    const auto found = partial_[w_.index].find(name_of(which));
    return found != partial_[w_.index].end() ? &found->second : nullptr;
  }

  /// After `set`.
  void add_partial(machine::reg which, const partial_taint& value) {
    const lane_mask lanes = value.lanes();
    if (lanes == 0) return;
    make_room();
    partial_taint& kept = partial_[w_.index][name_of(which)];
    machine::for_each_lane(lanes, [&](int lane) { kept.bits[lane] = value.bits[lane]; });
    kept.from = value.from;
    w_.is_watched = true;
  }

 private:
  void make_room() {
    all_.resize(w_.block.warps.size());
    partial_.resize(w_.block.warps.size());
  }

  void clear_partial(u32 name, lane_mask lanes) {
    const auto found = partial_[w_.index].find(name);
    if (found == partial_[w_.index].end()) return;
    machine::for_each_lane(lanes, [&](int lane) { found->second.bits[lane] = 0; });
    if (found->second.lanes() == 0) partial_[w_.index].erase(found);
  }

  machine::warp& w_;
  std::vector<std::unordered_map<u32, taint>>& all_;
  std::vector<std::unordered_map<u32, partial_taint>>& partial_;
};

inline void merge(undefined_state::taint& into, const undefined_state::taint& more) {
  if (more.lanes != 0) into = {into.lanes | more.lanes, more.from};
}

inline bool is_all_defined(const machine::warp& w, u64 address, u64 bytes) {
  const std::vector<u8>& is_defined = owner_of(w.block.cluster, address).undefined.is_defined;
  return !is_defined.empty() &&
         std::memchr(&is_defined[machine::shared_offset_of(address)], 0, bytes) == nullptr;
}

inline void define(undefined_state& memory, const block_state& owner, u32 offset, u64 bytes,
                   bool is_defined) {
  memory.is_defined.resize(owner.source.shared.size());
  std::fill_n(memory.is_defined.data() + offset, bytes, is_defined ? 1 : 0);
}

}  // namespace checker::analysis
