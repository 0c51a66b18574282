// Branches, calls and the stack.
#include "machine/instructions/control.hpp"

#include <cstring>

#include <fmt/core.h>

#include "machine/instructions/builtins.hpp"
#include "machine/instructions/families.hpp"

namespace checker::machine {
namespace {

using ptx::operand_kind;

/// What each call takes of the stack beside its frame, so that recursion with no variables ends too.
constexpr u32 call_overhead = 16;

/// A stack is deep beyond this, counting what the simulator keeps for each call. A warp with deep stacks runs on, and
/// alone, so that few have them at once.
constexpr s64 free_stack_bytes = 8 << 10;
constexpr s64 most_deep_bytes = 256 << 20;

void jump_each(warp& w, lane_mask lanes, const per_lane<u32>& targets) {
  while (lanes != 0) {
    const u32 target = targets[first_lane(lanes)];
    lane_mask together = 0;
    for_each_lane(lanes, [&](int lane) { together |= targets[lane] == target ? lane_bit(lane) : 0; });
    lanes &= ~together;
    w.jump(together, target);
  }
}

action branch(decoder& d) {
  d.take("uni");
  return [target = d.label(d.operand(0))](warp& w, lane_mask lanes) { w.jump(lanes, target); };
}

action branch_by_index(decoder& d) {
  d.take("uni");
  d.require(d.take("idx"));
  std::vector<u32> table;
  for (const ptx::operand& each : d.operand(1).parts) table.push_back(d.label(each));
  return [table, index = d.input(0)](warp& w, lane_mask lanes) {
    per_lane<u32> targets;
    for_each_lane(lanes, [&](int lane) {
      const auto which = static_cast<u32>(w.values(index)[lane]);
      if (which >= table.size()) {
        raise_fault(w, lane, "out-of-bounds", "branches",
                    fmt::format("a branch to case {} of {}", which, table.size()),
                    "check the value that the switch depends on");
      }
      targets[lane] = table[which];
    });
    jump_each(w, lanes, targets);
  };
}

s64 bytes_kept_for(const thread_stack::frame& call) {
  return static_cast<s64>(sizeof call + call.saved.size() * sizeof(u64));
}

/// After a stack has grown or shrunk.
void count_stack(warp& w, int lane) {
  thread_stack& stack = w.stack(lane);
  const s64 used =
      std::ssize(stack.memory) - w.launch.program.routines.back().frame_bytes + stack.frame_bytes;
  const s64 deep = stack.frames.size() > 1 ? std::max<s64>(used - free_stack_bytes, 0) : 0;
  const s64 growth = deep - std::exchange(stack.deep_bytes, deep);
  if (growth == 0) return;
  w.extend_turn();
  const s64 of_launch = w.launch.deep_stack_bytes += growth;
  // What others that run ahead have added so far is a matter of timing.
  if (of_launch > most_deep_bytes && growth > 0 && w.block.cluster.stores == nullptr) {
    raise_fault(w, lane, "stack-overflow", "needs more stack",
                fmt::format("a thread is {} calls deep, and the launch's deep stacks need more than {} MiB",
                            stack.frames.size(), most_deep_bytes >> 20),
                "check that the recursion ends");
  }
}

bool has_deep_stack(warp& w, lane_mask lanes) {
  bool found = false;
  for_each_lane(lanes,
                [&](int lane) { found = found || (w.is_in_call(lane) && w.stack(lane).deep_bytes != 0); });
  return found;
}

/// Returns where the new bytes start.
u32 grow_stack(warp& w, int lane, u64 bytes, u64 alignment) {
  std::vector<std::byte>& memory = w.stack(lane).memory;
  const u64 start = round_up(memory.size(), alignment);
  if (bytes > max_stack_bytes || start + bytes > max_stack_bytes) {
    raise_fault(w, lane, "stack-overflow", "needs more stack",
                fmt::format("a thread needs more than {} KiB of stack", max_stack_bytes >> 10),
                "check that the recursion ends");
  }
  memory.resize(start + bytes);
  fill_with_garbage(std::span(memory).subspan(start));
  return static_cast<u32>(start);
}

/// Counts what a GPU's stack would gain. Its frames are ptxas's, and hold other things than the simulator's.
void grow_gpu_stack(warp& w, int lane, u64 bytes, bool is_unforeseen) {
  thread_stack& stack = w.stack(lane);
  stack.gpu_bytes += bytes;
  stack.is_unforeseen = stack.is_unforeseen || is_unforeseen;
  const u64 needed = w.launch.frames.back() + stack.gpu_bytes;
  if (!stack.is_unforeseen || needed <= w.launch.stack_limit) return;
  raise_fault(
      w, lane, "stack-overflow", "needs more stack",
      fmt::format("a thread needs {} bytes of stack, but a GPU gives it {}", needed, w.launch.stack_limit),
      "check that the recursion ends, and raise cudaLimitStackSize with cudaDeviceSetLimit");
}

std::vector<u64> save_registers(warp& w, int lane, const routine& of) {
  std::vector<u64> saved;
  saved.reserve(of.register_count + of.predicate_count);
  for (u32 i = 0; i < of.register_count; ++i) saved.push_back(w.values({of.first_register + i})[lane]);
  for (u32 i = 0; i < of.predicate_count; ++i) saved.push_back(w.test({of.first_predicate + i}));
  return saved;
}

void restore_registers(warp& w, int lane, const routine& of, const std::vector<u64>& saved) {
  for (u32 i = 0; i < of.register_count; ++i) w.values({of.first_register + i})[lane] = saved[i];
  for (u32 i = 0; i < of.predicate_count; ++i) {
    w.set({of.first_predicate + i}, lane_bit(lane), static_cast<lane_mask>(saved[of.register_count + i]));
  }
}

void copy_in_stack(thread_stack& stack, placement to, placement from) {
  const u32 bytes = std::min(to.size, from.size);
  if (bytes != 0) std::memmove(&stack.memory[to.offset], &stack.memory[from.offset], bytes);
}

placement in_frame(u64 frame, placement place) {
  return {static_cast<u32>(frame + place.offset), place.size};
}

/// Returns the callee's entry.
u32 enter(warp& w, int lane, const call_site& site, u32 routine_index) {
  const routine& callee = w.launch.program.routines[routine_index];
  if (callee.interface.size() != site.results.size() + site.arguments.size()) {
    raise_fault(w, lane, "bad-call", "calls a function",
                "a call passes a function the wrong number of arguments",
                "check the type of the function pointer");
  }
  thread_stack& stack = w.stack(lane);
  const u64 caller_frame = w.values(site.frame_pointer)[lane];
  thread_stack::frame frame{routine_index,   w.next_pc(), static_cast<u32>(stack.memory.size()),
                            stack.gpu_bytes, {},          {}};
  const u32 start = grow_stack(w, lane, callee.frame_bytes + call_overhead, callee.frame_alignment);
  for (const placement each : site.results) frame.results.push_back(in_frame(caller_frame, each));
  for (std::size_t i = 0; i < site.arguments.size(); ++i) {
    copy_in_stack(stack, in_frame(start, callee.interface[site.results.size() + i]),
                  in_frame(caller_frame, site.arguments[i]));
  }
  const auto is_callee = [&](const thread_stack::frame& each) { return each.routine == routine_index; };
  const bool recurses = std::any_of(stack.frames.rbegin(), stack.frames.rend(), is_callee);
  if (!w.launch.frames.empty()) grow_gpu_stack(w, lane, w.launch.frames[routine_index], recurses);
  if (recurses) frame.saved = save_registers(w, lane, callee);
  stack.frame_bytes += bytes_kept_for(frame);
  stack.frames.push_back(std::move(frame));
  count_stack(w, lane);
  w.values(callee.frame_pointer)[lane] = start;
  return callee.entry;
}

/// Returns where the caller goes on.
u32 leave(warp& w, int lane) {
  thread_stack& stack = w.stack(lane);
  const thread_stack::frame frame = std::move(stack.frames.back());
  stack.frames.pop_back();
  const routine& callee = w.launch.program.routines[frame.routine];
  for (std::size_t i = 0; i < frame.results.size(); ++i) {
    copy_in_stack(stack, frame.results[i],
                  in_frame(w.values(callee.frame_pointer)[lane], callee.interface[i]));
  }
  if (!frame.saved.empty()) restore_registers(w, lane, callee, frame.saved);
  stack.memory.resize(frame.caller_stack_bytes);
  stack.gpu_bytes = frame.caller_gpu_bytes;
  stack.frame_bytes -= bytes_kept_for(frame);
  count_stack(w, lane);
  if (stack.frames.empty() && stack.frames.capacity() * sizeof frame > free_stack_bytes) {
    stack.frames.shrink_to_fit();
    stack.memory.shrink_to_fit();
  }
  return frame.return_pc;
}

call_site read_call_site(decoder& d, const ptx::operand& callee) {
  call_site site{d.linker.result.routines[d.layout.routine].frame_pointer, {}, {}};
  for (const ptx::operand& list : d.source.operands) {
    for (const ptx::operand& each : list.parts) {
      d.require(each.kind == operand_kind::variable && d.space_of(each) == ptx::state_space::local);
      (&list < &callee ? site.results : site.arguments).push_back(d.layout.variables[each.index]);
    }
  }
  return site;
}

action call(decoder& d) {
  d.take("uni");
  const ptx::operand* callee = callee_of(d.source);
  if (callee == nullptr) d.unsupported();
  const call_site site = read_call_site(d, *callee);
  if (callee->kind != operand_kind::reg) {
    const ptx::function* function = d.linker.modules.resolve(*d.layout.symbol.module, callee->name).function;
    if (function == nullptr || !function->has_body) return call_builtin(d, callee->name, site);
  }
  d.communicates_if(has_deep_stack);
  return [site, address = d.input(*callee)](warp& w, lane_mask lanes) {
    const program& code = w.launch.program;
    per_lane<u32> targets;
    for_each_lane(lanes, [&](int lane) {
      const auto found = code.routine_at_address.find(w.values(address)[lane]);
      if (found == code.routine_at_address.end()) {
        raise_fault(
            w, lane, "bad-call", "calls through a pointer",
            fmt::format("a call to {:#x}, where there is no device function", w.values(address)[lane]),
            "take the function's address in device code; an object with virtual functions must be "
            "constructed there too");
      }
      targets[lane] = enter(w, lane, site, found->second);
    });
    jump_each(w, lanes, targets);
  };
}

action allocate_on_stack(decoder& d) {
  d.take_type();
  const u64 alignment = std::max<u64>(d.operand_count() > 2 ? d.immediate(2) : 0, 16);
  d.linker.result.has_dynamic_stack = true;
  return [alignment, result = d.output(0), size = d.input(1)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto bytes = static_cast<u32>(w.values(size)[lane]);
      if (!w.launch.frames.empty()) grow_gpu_stack(w, lane, bytes, true);
      w.values(result)[lane] = grow_stack(w, lane, bytes, alignment);
    });
  };
}

action save_stack(decoder& d) {
  d.take_type();
  return [result = d.output(0)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) { w.values(result)[lane] = w.stack(lane).memory.size(); });
  };
}

action restore_stack(decoder& d) {
  d.take_type();
  return [top = d.input(0), own = d.layout.routine](warp& w, lane_mask lanes) {
    const routine& function = w.launch.program.routines[own];
    for_each_lane(lanes, [&](int lane) {
      thread_stack& stack = w.stack(lane);
      const u64 frame_end = w.values(function.frame_pointer)[lane] + function.frame_bytes;
      const u64 kept = std::clamp<u64>(static_cast<u32>(w.values(top)[lane]), frame_end, stack.memory.size());
      stack.gpu_bytes -= std::min(stack.gpu_bytes, stack.memory.size() - kept);
      stack.memory.resize(kept);
    });
  };
}

action return_instruction(decoder& d) {
  d.take("uni");
  return return_from(*d.layout.symbol.function);
}

action trap(decoder&) {
  return [](warp& w, lane_mask lanes) { throw kernel_abort(w, first_lane(lanes), ""); };
}

constexpr family control_table[] = {
    {"bra", branch},
    {"brx", branch_by_index},
    {"call", call},
    {"ret", return_instruction},
    {"exit", [](decoder&) -> action { return exit_lanes; }},
    {"trap", trap},
    {"brkpt", trap},
    {"pmevent", [](decoder&) { return no_effect(); }},
    {"alloca", allocate_on_stack},
    {"stacksave", save_stack},
    {"stackrestore", restore_stack},
};

}  // namespace

const ptx::operand* callee_of(const ptx::instruction& instruction) {
  if (instruction.opcode != "call") return nullptr;
  const auto found = std::ranges::find_if(
      instruction.operands, [](const ptx::operand& each) { return each.kind != operand_kind::list; });
  return found == instruction.operands.end() ? nullptr : &*found;
}

action return_from(const ptx::function& function) {
  if (function.is_kernel) return exit_lanes;
  return [](warp& w, lane_mask lanes) {
    per_lane<u32> targets;
    for_each_lane(lanes, [&](int lane) { targets[lane] = leave(w, lane); });
    jump_each(w, lanes, targets);
  };
}

family_list control_families() { return control_table; }

}  // namespace checker::machine
