#include "ptx/types.hpp"

#include <unordered_map>

namespace checker::ptx {
namespace {

template <class Value>
std::optional<Value> look_up(const std::unordered_map<std::string_view, Value>& table,
                             std::string_view name) {
  const auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

// The tables are never destroyed: kernels still run while the program exits.

std::optional<type> type_named(std::string_view name) {
  using enum type_kind;
  // clang-format off
  static const auto& types = *new std::unordered_map<std::string_view, type>{
      {"pred", {predicate, 1}},
      {"b8", {bits, 8}}, {"b16", {bits, 16}}, {"b32", {bits, 32}}, {"b64", {bits, 64}}, {"b128", {bits, 128}},
      {"u8", {unsigned_integer, 8}}, {"u16", {unsigned_integer, 16}}, {"u32", {unsigned_integer, 32}},
      {"u64", {unsigned_integer, 64}}, {"u16x2", {unsigned_integer, 16, 2}},
      {"s8", {signed_integer, 8}}, {"s16", {signed_integer, 16}}, {"s32", {signed_integer, 32}},
      {"s64", {signed_integer, 64}}, {"s16x2", {signed_integer, 16, 2}},
      {"f16", {ieee, 16}}, {"f16x2", {ieee, 16, 2}}, {"f32", {ieee, 32}}, {"f32x2", {ieee, 32, 2}},
      {"f64", {ieee, 64}}, {"bf16", {bf16, 16}}, {"bf16x2", {bf16, 16, 2}}, {"tf32", {tf32, 32}},
      {"e4m3x2", {e4m3, 8, 2}}, {"e5m2x2", {e5m2, 8, 2}}, {"ue8m0x2", {ue8m0, 8, 2}},
      {"e2m1x2", {e2m1, 4, 2}}, {"e2m3x2", {e2m3, 6, 2}}, {"e3m2x2", {e3m2, 6, 2}}};
  // clang-format on
  return look_up(types, name);
}

std::optional<state_space> space_named(std::string_view name) {
  using enum state_space;
  static const auto& spaces = *new std::unordered_map<std::string_view, state_space>{
      {"global", global},        {"shared", shared},
      {"shared::cta", shared},   {"shared::cluster", cluster_shared},
      {"local", local},          {"const", constant},
      {"param", parameter},      {"param::entry", parameter},
      {"param::func", parameter}};
  return look_up(spaces, name);
}

}  // namespace checker::ptx
