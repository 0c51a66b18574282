// Follows values that nothing defined: those read from unwritten shared, global or tensor memory, and those shuffled from an absent
// lane. Correct code reads such values and drops them, so only a use is reported: as an address, in a branch, or
// stored to global memory. What comes from global memory may go back there unchanged, as padding does.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/undefined/unwritten_memory.hpp"

namespace checker::analysis {

class undefined_values {
 public:
  undefined_values(history& past, findings& out, unwritten_memory& global)
      : past_(past), out_(out), global_(global) {}

  void on_instruction(machine::warp& w, const machine::instruction& next);
  void on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                 const machine::per_lane<u64>& addresses, const machine::per_lane<std::byte*>* contents);
  void on_shuffle(machine::warp& w, lane_mask lanes, const machine::per_lane<int>& sources);
  /// The instruction's results are the index in an answer of cluster launch control that has none.
  void on_index_of_failure(machine::warp& w, lane_mask lanes);
  void on_copy(const machine::copy_event& copy, std::span<const machine::byte_range> sources,
               std::span<const machine::byte_range> destinations);
  /// After `on_copy`, for a copy of one range.
  void on_plain_copy(const machine::copy_event& copy);
  void on_matrix_move(machine::warp& w, const machine::matrix_move_event& move);
  void on_product(machine::warp& w, const machine::product_event& product);
  static void on_tensor_allocation(const machine::warp& w, const machine::tensor_allocation_event& event);
  void on_tensor_move(machine::warp& w, const machine::tensor_move_event& move);
  void on_tensor_work(machine::warp& w, int lane, const machine::tensor_work_event& work);

 private:
  using taint = undefined_state::taint;
  using origin = undefined_state::origin;

  record here(const machine::warp& w, lane_mask lanes) {
    return threads_of(w).now(past_.site_of(w, machine::first_lane(lanes)), lanes);
  }
  /// At most 8 bytes of one lane's access.
  struct piece {
    int lane;
    u64 address;
    u64 bytes;
    /// What memory holds there. It may be null for shared memory.
    const std::byte* contents;
    /// What is written.
    u64 value;
  };

  /// Some of a piece's bytes, with a bit for each.
  struct undefined_bytes {
    u32 some = 0;
    origin from = {};
  };

  undefined_bytes read_piece(const machine::warp& w, const piece& at);
  void write_piece(const machine::warp& w, const piece& at, const undefined_bytes& value);
  void write_to_global(const machine::warp& w, const piece& at, const undefined_bytes& value);
  /// Where the bytes' value came from, if none of them is defined.
  std::optional<origin> undefined_at(const machine::warp& w, int lane, u64 address, u64 bytes);
  /// For each of its rows, where an undefined element came from. Empty if it has none.
  std::vector<std::optional<origin>> undefined_rows(machine::warp& w, const machine::factor& of,
                                                    int lane = 0);
  void on_tensor_copy(machine::warp& w, int lane, const machine::tensor_work_event& work);
  void on_tensor_product(machine::warp& w, int lane, const machine::tensor_work_event& work);
  void report_use(const machine::warp& w, const taint& value, const char* use);

  history& past_;
  findings& out_;
  unwritten_memory& global_;
};

}  // namespace checker::analysis
