// tcgen05.ld and tcgen05.st, between tensor memory and a warp's registers.
#include <cmath>

#include <fmt/core.h>

#include "machine/instructions/floats.hpp"
#include "machine/instructions/tcgen05.hpp"
#include "machine/instructions/whole_warp.hpp"
#include "machine/tensor/tensor_memory.hpp"

namespace checker::machine {
namespace {

/// In the order of their names in `move_tensor_memory`.
enum class tensor_move_shape { lane_each, two_words, four_words, eight_words, two_halves };

/// What `tcgen05.ld.red` finds among a thread's values.
struct tensor_reduction {
  reg result;
  ptx::type type;
  bool takes_greatest;
  bool drops_sign;
  bool keeps_nan;

  u64 of(warp& w, int lane, std::span<const reg> values) const {
    double best = NAN;
    for (const reg each : values) {
      const u64 bits = w.values(each)[lane];
      const double value = type.is_float()
                               ? to_double(bits, type)
                               : static_cast<double>(static_cast<s64>(extend(bits, 32, type.is_signed())));
      if (std::isnan(value) && keeps_nan) return canonical_nan(type);
      const double next = drops_sign ? std::abs(value) : value;
      // Negative zero counts as less than zero.
      const auto rank = [](double x) { return std::pair(x, !std::signbit(x)); };
      if (std::isnan(best) || (takes_greatest ? rank(next) > rank(best) : rank(next) < rank(best)))
        best = next;
    }
    if (std::isnan(best)) return canonical_nan(type);
    return type.is_float() ? from_double(best, type) : static_cast<u32>(static_cast<s64>(best));
  }
};

struct tensor_move {
  bool stores;
  bool packs;
  /// 16 or 32.
  int lanes;
  /// Of one access.
  int columns;
  /// How many columns on a second access starts.
  std::optional<int> second_access;
  address_operand where;
  std::vector<reg> registers;
  std::vector<per_lane<int>> words;
  std::optional<tensor_reduction> reduction;

  void run(warp& w) const;
  void transfer(warp& w, u32* first) const;
};

/// The lane and the column that a thread's nth register belongs to.
std::pair<int, int> place_in_tensor_memory(tensor_move_shape shape, int thread, int n) {
  switch (shape) {
    case tensor_move_shape::lane_each: return {thread, n};
    case tensor_move_shape::two_words: return {thread / 4 + thread % 2 * 8, thread / 2 % 2 + 2 * n};
    case tensor_move_shape::four_words: return {thread / 4 + n % 2 * 8, thread % 4 + n / 2 * 4};
    case tensor_move_shape::eight_words:
      return {thread / 4 + n / 2 % 2 * 8, thread % 4 * 2 + n % 2 + n / 4 * 8};
    default: return {thread % 16, n};
  }
}

void tensor_move::transfer(warp& w, u32* first) const {
  constexpr u32 low_half = 0xffff;
  for (std::size_t n = 0; n < registers.size(); ++n) {
    u64* const values = w.values(registers[n]);
    for (int thread = 0; thread < warp_size; ++thread) {
      u32* const word = first + words[n][thread];
      const auto value = static_cast<u32>(values[thread]);
      if (!stores) {
        values[thread] = packs ? (word[0] & low_half) | word[1] << 16 : word[0];
      } else if (packs) {
        word[0] = value & low_half;
        word[1] = value >> 16;
      } else {
        word[0] = value;
      }
    }
  }
}

void tensor_move::run(warp& w) const {
  const tensor_address at(same_in_warp(w, where, "addresses"));
  if (at.lane % lanes != 0) {
    misuse_tensor_memory(
        w, 0, fmt::format("an access to {} lanes of tensor memory starts at lane {}", lanes, at.lane),
        fmt::format("start it at a multiple of {}", lanes));
  }
  // A warp is wired to one quarter of the lanes, whichever it names.
  const int first_lane = w.index % warps_in_warpgroup * warp_size + at.lane % warp_size;
  const tensor_lane_set used = tensor_lane_set(low_bits(lanes)) << first_lane;
  const std::array<tensor_region, 2> both{
      {{used, at.column, columns, stores}, {used, at.column + second_access.value_or(0), columns, stores}}};
  const std::span regions(both.data(), second_access ? 2 : 1);
  tensor_memory& memory = tensor_memory_of(w.block);
  for (const tensor_region& each : regions)
    memory.expect_allocated(w, 0, each, stores ? "a store" : "a load");

  const int first_word = tensor_word(first_lane, at.column);
  if (w.world.events != nullptr) {
    w.world.events->tensor_moved(w, {at.lane, regions, registers, words, first_word, packs,
                                     reduction ? std::optional(reduction->result) : std::nullopt});
  }
  transfer(w, memory.words() + first_word);
  if (stores) ++w.activity.changes;
  for (int thread = 0; reduction && thread < warp_size; ++thread)
    w.values(reduction->result)[thread] = reduction->of(w, thread, registers);
}

}  // namespace

// ld: registers, {reduced,} address {, offset}. st: address, {offset,} registers.
action move_tensor_memory(decoder& d, bool stores) {
  const int shape_number = d.take_one({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"});
  const auto shape = static_cast<tensor_move_shape>(shape_number);
  const int repeats = 1 << d.take_one({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  const bool reduces = !stores && d.take("red");
  const std::size_t address = stores ? 0 : reduces ? 2 : 1;
  const auto move = std::make_shared<tensor_move>();
  move->stores = stores;
  move->packs = d.take(stores ? "unpack::16b" : "pack::16b");
  move->lanes = shape == tensor_move_shape::lane_each ? warp_size : warp_size / 2;
  const int spread = move->packs ? 2 : 1;
  move->columns = std::array{1, 2, 4, 8, 1}[shape_number] * repeats * spread;
  move->where = take_tensor_address(d, address);
  if (shape == tensor_move_shape::two_halves)
    move->second_access = static_cast<int>(std::min<u64>(d.immediate(address + 1), tensor_columns));

  for (const ptx::operand& each : d.parts(stores ? d.operand_count() - 1 : 0))
    move->registers.push_back(stores ? d.input(each, ptx::b32) : d.output(each));
  d.require(std::ssize(move->registers) == std::ptrdiff_t{std::array{1, 1, 2, 4, 1}[shape_number]} * repeats);
  for (int n = 0; n < std::ssize(move->registers); ++n) {
    per_lane<int>& words = move->words.emplace_back();
    for (int thread = 0; thread < warp_size; ++thread) {
      const auto [lane, column] = place_in_tensor_memory(shape, thread, n);
      words[thread] = tensor_word(lane, column * spread + thread / 16 * move->second_access.value_or(0));
    }
  }
  const ptx::type type = d.take_type();
  d.require(type.bits == 32);
  if (reduces)
    move->reduction = {d.output(1), type, d.take_one({"min", "max"}) == 1, d.take("abs"), d.take("NaN")};
  return in_whole_warp(d, [move](warp& w) { move->run(w); });
}

}  // namespace checker::machine
