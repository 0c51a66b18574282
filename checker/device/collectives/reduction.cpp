#include "device/collectives/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "machine/instructions/floats.hpp"

namespace checker::device {
namespace {

using machine::s64;
using machine::u64;

double combine_floats(reduction how, double a, double b) {
  switch (how) {
    case reduction::product: return a * b;
    case reduction::maximum: return std::fmax(a, b);
    case reduction::minimum: return std::fmin(a, b);
    default: return a + b;
  }
}

/// Both have been extended to 64 bits.
u64 combine_integers(reduction how, u64 a, u64 b, bool is_signed) {
  const bool is_less = is_signed ? static_cast<s64>(a) < static_cast<s64>(b) : a < b;
  switch (how) {
    case reduction::product: return a * b;
    case reduction::maximum: return is_less ? b : a;
    case reduction::minimum: return is_less ? a : b;
    default: return a + b;
  }
}

u64 bits_at(const meeting::part& from, std::size_t offset) {
  u64 bits = 0;
  std::memcpy(&bits, &from.data.bytes[offset], from.terms.element.bytes());
  return bits;
}

using part_list = std::vector<const meeting::part*>;

u64 reduce_floats(const part_list& parts, std::size_t offset) {
  const exchange_terms& terms = parts[0]->terms;
  const auto value_of = [&](const meeting::part* each) {
    return machine::to_double(bits_at(*each, offset), terms.element) * each->terms.scale;
  };
  double total = value_of(parts[0]);
  for (const meeting::part* each : parts | std::views::drop(1))
    total = combine_floats(terms.reduction, total, value_of(each));
  if (terms.reduction == reduction::average) total /= static_cast<double>(parts.size());
  return machine::from_double(total, terms.element, machine::rounding::nearest, terms.element.bits == 8);
}

u64 reduce_integers(const part_list& parts, std::size_t offset) {
  const exchange_terms& terms = parts[0]->terms;
  const bool is_signed = terms.element.is_signed();
  const auto widened = [&](u64 bits) { return machine::extend(bits, terms.element.bits, is_signed); };
  const auto value_of = [&](const meeting::part* each) {
    return widened(bits_at(*each, offset)) * static_cast<u64>(static_cast<s64>(each->terms.scale));
  };
  u64 total = value_of(parts[0]);
  for (const meeting::part* each : parts | std::views::drop(1))
    total = combine_integers(terms.reduction, total, value_of(each), is_signed);
  if (terms.reduction != reduction::average) return total;
  return is_signed ? static_cast<u64>(static_cast<s64>(widened(total)) / std::ssize(parts))
                   : widened(total) / parts.size();
}

}  // namespace

payload reduce_parts(const meeting& all) {
  part_list parts;
  for (const auto& [rank, each] : all.parts) parts.push_back(&each);
  const ptx::type element = parts[0]->terms.element;
  payload result{std::vector<std::byte>(parts[0]->data.bytes.size())};
  for (std::size_t offset = 0; offset < result.bytes.size(); offset += element.bytes()) {
    const u64 bits = element.is_float() ? reduce_floats(parts, offset) : reduce_integers(parts, offset);
    std::memcpy(&result.bytes[offset], &bits, element.bytes());
  }
  for (const meeting::part* each : parts) {
    const std::vector<std::uint8_t>& marks = each->data.unwritten;
    if (marks.empty()) continue;
    result.unwritten.resize(marks.size());
    std::ranges::transform(marks, result.unwritten, result.unwritten.begin(), std::bit_or());
  }
  return result;
}

}  // namespace checker::device
