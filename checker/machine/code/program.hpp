// A kernel and all that it calls, decoded for one device.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "machine/basics.hpp"
#include "machine/code/operation.hpp"

namespace checker::machine {

class flow_graph;
class warp;

/// A row of a warp's register file: 64 bits for each lane. Literals have rows too. The bits above a value's
/// type are arbitrary, so every reader truncates.
struct reg {
  u32 index = 0;
};

/// A predicate register, kept as a mask of lanes.
struct predicate {
  u32 index = 0;
  /// All ones to negate it.
  lane_mask flip = 0;
};

/// One numbering for both kinds.
constexpr u32 name_of(reg which) { return which.index; }
constexpr u32 name_of(predicate which) { return which.index | u32{1} << 31; }

inline constexpr reg sink_register{0};
inline constexpr predicate true_predicate{0};
inline constexpr predicate sink_predicate{1};
inline constexpr predicate carry_predicate{2};

/// Runs an instruction for some lanes of a warp.
using action = std::function<void(warp&, lane_mask)>;

/// What an instruction reads and writes, each in the order of its operands.
struct data_flow {
  std::vector<reg> inputs;
  std::vector<reg> addresses;
  std::vector<reg> outputs;
  std::vector<predicate> predicate_inputs;
  std::vector<predicate> predicate_outputs;
  /// The names of other registers that its operands mention, such as a prefetch's address.
  std::vector<u32> mentioned;
  /// The shared variable whose address it takes, if any.
  const ptx::variable* shared_variable = nullptr;
  /// Where it may jump, counted from its function's start.
  std::vector<u32> targets;
};

struct instruction {
  action run;
  predicate guard;
  /// Null for the return that ends each function.
  const ptx::instruction* source = nullptr;
  const ptx::module* module = nullptr;
  std::string_view function = {};
  machine::operation operation = {};
  /// Null for that return, and for an instruction that is not supported.
  std::unique_ptr<const data_flow> flow = nullptr;
  /// Set if it may reach beyond its cluster other than by a weak access to global memory, and says whether these
  /// lanes would. A cluster that runs ahead stops before it.
  std::function<bool(warp&, lane_mask)> communicates = {};
  /// Found for volatile loads and atomics, and for a relaxed load if it is `hints`.
  value_use use = value_use::polls;
  /// It is a strong read whose value is used, and only as data.
  bool gives_data = false;
  /// It is a plain load that gives a loop of compare-and-swap its first guess of the value at the same address.
  bool is_guess = false;
  /// The observer's own. Workers share it, so it is used through `std::atomic_ref`.
  mutable u32 observer_data = 0;

  bool is_guarded() const { return guard.index != true_predicate.index || guard.flip != 0; }
  bool has_result() const { return flow && (!flow->outputs.empty() || !flow->predicate_outputs.empty()); }

  /// These two call `visit(name)`. A name may come several times.
  template <class Visit>
  void for_each_read(Visit visit) const {
    if (is_guarded()) visit(name_of(guard));
    if (!flow) return;
    for (const reg each : flow->inputs) visit(name_of(each));
    for (const reg each : flow->addresses) visit(name_of(each));
    for (const predicate each : flow->predicate_inputs) visit(name_of(each));
    for (const u32 each : flow->mentioned) visit(each);
  }
  template <class Visit>
  void for_each_write(Visit visit) const {
    if (!flow) return;
    for (const reg each : flow->outputs) visit(name_of(each));
    for (const predicate each : flow->predicate_outputs) visit(name_of(each));
  }
};

/// An instruction, then the calls that it is inside, the innermost first.
using call_path = std::vector<const instruction*>;

/// A variable's place in a stack frame, in shared memory, or among a kernel's parameters.
struct placement {
  u32 offset = 0;
  u32 size = 0;
};

struct routine {
  const ptx::module* module = nullptr;
  const ptx::function* function = nullptr;
  u32 entry = 0;
  u32 first_register = 0;
  u32 register_count = 0;
  u32 first_predicate = 0;
  u32 predicate_count = 0;
  reg frame_pointer;
  u32 frame_bytes = 0;
  u32 frame_alignment = 16;
  /// The results, then the parameters.
  std::vector<placement> interface;
  std::shared_ptr<const flow_graph> flow;
};

/// Below this, shared memory belongs to the toolkit's own libraries.
inline constexpr u32 reserved_shared_bytes = 1024;

struct shared_variable {
  std::string name;
  placement place;
};

struct program {
  /// Demangled.
  std::string name;
  const ptx::function* kernel = nullptr;
  int target = 0;
  /// Then the compiler, and not the author, has written its accesses to shared memory.
  bool is_from_triton = false;
  bool has_warpgroup_products = false;
  bool uses_tensor_memory = false;
  /// It has bulk copies, wgmma or tcgen05.
  bool uses_async_proxy = false;
  bool polls_global_memory = false;
  /// It uses cluster launch control.
  bool cancels_clusters = false;
  bool sets_register_count = false;
  bool uses_heap = false;
  /// It may recurse or call alloca, so that ptxas cannot know how much stack it needs.
  bool has_dynamic_stack = false;

  std::vector<instruction> code;
  /// The kernel's comes last, so that lanes inside a call have the lower program counter and run first.
  std::vector<routine> routines;
  std::map<u64, u32> routine_at_address;

  u32 register_count = 1;
  u32 predicate_count = 3;
  std::map<u64, reg> literals;
  /// These may be read before they are written.
  std::vector<reg> rows_read_unset;

  std::vector<placement> parameters;
  /// They follow the others.
  std::vector<placement> hidden_parameters;
  u32 parameter_bytes = 0;

  /// In address order, with gaps between them.
  std::vector<shared_variable> shared_variables;
  /// What a GPU would need for them, without the gaps.
  u32 static_shared_bytes = 0;
  u32 dynamic_shared_offset = 0;

  /// If not empty, why the kernel cannot be launched.
  std::string unsupported;
};

}  // namespace checker::machine
