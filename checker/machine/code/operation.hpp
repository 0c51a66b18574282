// What kind of thing an instruction does. After decoding, nothing looks at an opcode or a modifier again: every rule asks this.
#pragma once

#include <vector>

#include "machine/basics.hpp"
#include "ptx/module.hpp"

namespace checker::machine {

enum class operation_kind : u8 {
  // These write their results and do nothing more.
  arithmetic,
  move,
  convert_integer,
  convert_float,
  /// prmt
  permute,
  /// shf and bfi, which join bits of their first two inputs.
  insert_bits,
  /// shl, shr, bfe and szext
  extract_bits,
  bit_and,
  bit_or,
  /// lop3
  bit_table,
  /// selp
  select,

  shuffle,
  /// redux and vote
  warp_reduction,
  load,
  store,
  /// atom, and red, which has no result.
  atomic,
  reduction,
  prefetch,
  /// ldmatrix, stmatrix and movmatrix
  matrix_move,
  /// mma and all of wmma
  warp_product,
  warpgroup_product,
  /// tcgen05.ld and tcgen05.st
  tensor_move,
  /// tcgen05.alloc
  tensor_allocation,
  /// bar and barrier, of a warp, a block or a cluster
  barrier,
  /// griddepcontrol.wait
  dependency_wait,
  branch,
  indexed_branch,
  call,
  /// ret and exit
  leave,
  sleep,
  other,
};

/// What an atomic does with the old value.
enum class update_kind : u8 { other, add, add_floats, exchange, compare_and_swap };

/// How much a program's course depends on what a load or an atomic gives. This tells a flag from data.
enum class value_use : u8 {
  /// It only chooses what is prefetched, so the program computes the same whatever it is.
  hints,
  /// It is only computed with and stored, or is dropped.
  data,
  /// It reaches a branch, or other threads.
  decides,
  /// It decides whether it is read again, or goes where it cannot be followed.
  polls,
};

struct operation {
  operation_kind kind = operation_kind::other;
  /// The rest is for loads, stores and atomics.
  ptx::state_space space = ptx::state_space::generic;
  update_kind update = update_kind::other;
  /// It has no order and no scope, and is complete at once.
  bool is_plain = false;
  /// It is atomic or volatile, so it may be a step in a protocol.
  bool is_strong = false;
  bool is_relaxed = false;
  bool is_volatile = false;

  bool only_computes() const { return kind <= operation_kind::select; }
  template <class... Kinds>
  bool is(Kinds... any) const {
    return ((kind == any) || ...);
  }
};

operation operation_of(const ptx::instruction& source);

}  // namespace checker::machine
