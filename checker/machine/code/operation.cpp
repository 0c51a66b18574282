#include "machine/code/operation.hpp"

#include <unordered_map>

namespace checker::machine {
namespace {

bool is_float(std::string_view modifier) { return modifier.starts_with('f') || modifier.starts_with("bf"); }

operation_kind kind_of(const ptx::instruction& source) {
  using enum operation_kind;
  static const auto* const kinds = [] {
    auto* all = new std::unordered_map<std::string_view, operation_kind>;
    const auto add = [&](operation_kind kind, std::initializer_list<std::string_view> opcodes) {
      for (const std::string_view each : opcodes) all->emplace(each, kind);
    };
    add(arithmetic, {"abs", "add", "brev",  "clz",  "copysign", "cos",  "cvta", "div",  "ex2",
                     "fma", "lg2", "mad",   "max",  "min",      "mul",  "neg",  "not",  "popc",
                     "rcp", "rem", "rsqrt", "setp", "sin",      "sqrt", "sub",  "tanh", "xor"});
    add(arithmetic, {"bfind", "bmsk", "clmad", "cnot", "createpolicy", "dp2a", "dp4a", "fns", "mad24",
                     "mul24", "sad", "set", "slct", "testp"});
    add(move, {"mov"});
    add(convert_integer, {"cvt"});
    add(permute, {"prmt"});
    add(insert_bits, {"shf", "bfi"});
    add(extract_bits, {"shl", "shr", "bfe", "szext"});
    add(bit_and, {"and"});
    add(bit_or, {"or"});
    add(bit_table, {"lop3"});
    add(select, {"selp"});
    add(shuffle, {"shfl"});
    add(warp_reduction, {"redux", "vote"});
    add(load, {"ld"});
    add(store, {"st"});
    add(atomic, {"atom"});
    add(reduction, {"red"});
    add(prefetch, {"prefetch", "prefetchu"});
    add(matrix_move, {"ldmatrix", "stmatrix", "movmatrix"});
    add(warp_product, {"mma", "wmma"});
    add(warpgroup_product, {"wgmma"});
    add(barrier, {"bar", "barrier"});
    add(branch, {"bra"});
    add(indexed_branch, {"brx"});
    add(call, {"call"});
    add(leave, {"ret", "exit"});
    add(sleep, {"nanosleep"});
    return all;
  }();
  if (source.has("prefetch")) return prefetch;
  // Unlike other prefetches, it fails at a bad address.
  if (source.has("valid_addr")) return other;
  if (source.opcode == "griddepcontrol" && source.has("wait")) return dependency_wait;
  if (source.opcode == "tcgen05" && (source.has("ld") || source.has("st"))) return tensor_move;
  if (source.opcode == "tcgen05" && source.has("alloc")) return tensor_allocation;
  // The video instructions.
  if (source.opcode.starts_with('v') && source.opcode != "vote") return arithmetic;
  const auto found = kinds->find(source.opcode);
  // The carry is a result that no operand names.
  if (found == kinds->end() || source.has("cc")) return other;
  return found->second == convert_integer && std::ranges::any_of(source.modifiers, is_float) ? convert_float
                                                                                             : found->second;
}

}  // namespace

operation operation_of(const ptx::instruction& source) {
  using enum operation_kind;
  operation result{kind_of(source)};
  if (!result.is(load, store, atomic, reduction)) return result;
  for (const std::string_view each : source.modifiers)
    result.space = ptx::space_named(each).value_or(result.space);
  const bool has_floats = std::ranges::any_of(source.modifiers, is_float);
  result.update = source.has("add")    ? (has_floats ? update_kind::add_floats : update_kind::add)
                  : source.has("exch") ? update_kind::exchange
                  : source.has("cas")  ? update_kind::compare_and_swap
                                       : update_kind::other;
  result.is_relaxed = source.has("relaxed");
  result.is_volatile = source.has("volatile");
  const auto special = {"volatile", "relaxed", "acquire", "release", "mmio", "async", "bulk"};
  result.is_plain = result.is(load, store) &&
                    std::ranges::none_of(special, [&](const char* each) { return source.has(each); });
  result.is_strong = result.is(atomic, reduction) || result.is_relaxed || result.is_volatile ||
                     source.has("acquire") || source.has("release");
  return result;
}

}  // namespace checker::machine
