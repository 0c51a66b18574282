#include "device/products/placed_matrix.hpp"

#include <cmath>
#include <cstring>

#include "analysis/analyser.hpp"
#include "device/unwritten_marks.hpp"
#include "machine/instructions/floats.hpp"

namespace checker::device {
namespace {

using machine::s64;
using machine::u64;

double number_of(u64 bits, ptx::type element) {
  if (element.is_float()) return machine::to_double(bits, element);
  return static_cast<double>(static_cast<s64>(bits << (64 - element.bits)) >> (64 - element.bits));
}

/// Integers and fp8 saturate.
u64 bits_of(double number, ptx::type element) {
  if (element.is_float())
    return machine::from_double(number, element, machine::rounding::nearest, element.bits == 8);
  const double limit = std::ldexp(1.0, element.bits - 1);
  return std::isnan(number) ? 0 : std::llrint(std::clamp(number, -limit, limit - 1));
}

}  // namespace

placed_matrix::placed_matrix(const strided_matrix& form, u64 first, s64 rows, s64 columns)
    : form_(form), rows_(rows), columns_(columns), size_{static_cast<std::size_t>(form.element.bytes())} {
  std::array loops{std::pair(form.row_stride, rows), std::pair(form.column_stride, columns)};
  // A vector may run backwards.
  form_.address = first;
  for (auto& [stride, count] : loops) {
    if (stride < 0) first += stride * (count - 1) * form.element.bytes();
    stride = std::abs(stride) * form.element.bytes();
  }
  start_ = {std::bit_cast<const void*>(first)};
  std::ranges::sort(loops);
  for (const auto& [stride, count] : loops) {
    if (stride == 0 || count == 1) continue;
    if (size_.counts.empty() && static_cast<u64>(stride) == size_.width) {
      size_.width *= count;
    } else {
      start_.pitches.push_back(stride);
      size_.counts.push_back(count);
    }
  }
}

analysis::host_range placed_matrix::extent() const {
  u64 bytes = size_.width;
  for (std::size_t loop = 0; loop < size_.counts.size(); ++loop)
    bytes += start_.pitches[loop] * (size_.counts[loop] - 1);
  return {std::bit_cast<u64>(start_.start), bytes, false};
}

void placed_matrix::add_ranges(std::vector<analysis::host_range>& ranges, bool writes) const {
  for_each_run(start_, size_, [&](u64 offset) {
    ranges.push_back({std::bit_cast<u64>(start_.start) + offset, size_.width, writes});
  });
}

template <class Visit>
void placed_matrix::for_each_element(Visit visit) const {
  const s64 bytes = form_.element.bytes();
  const u64 first = form_.address - extent().address;
  for (s64 column = 0; column < columns_; ++column) {
    for (s64 row = 0; row < rows_; ++row)
      visit(column * rows_ + row, first + (row * form_.row_stride + column * form_.column_stride) * bytes);
  }
}

matrix_values placed_matrix::read(platform& p) const {
  const analysis::host_range all = extent();
  const std::byte* contents = p.memory.find(all.address)->bytes(all.address, all.bytes);
  std::vector<std::uint8_t> marks;
  if (find_unwritten(p, start_, size_, nullptr)) {
    marks.resize(all.bytes);
    find_unwritten(p, start_, size_, marks.data());
  }
  matrix_values values{std::vector<double>(rows_ * columns_), std::vector<bool>(rows_ * columns_)};
  for_each_element([&](s64 index, u64 offset) {
    u64 bits = 0;
    std::memcpy(&bits, contents + offset, form_.element.bytes());
    values.numbers[index] = number_of(bits, form_.element);
    if (!marks.empty()) values.is_garbage[index] = marks[offset] != 0;
  });
  return values;
}

void placed_matrix::write(platform& p, const matrix_values& values) const {
  const analysis::host_range all = extent();
  machine::allocation& memory = *p.memory.find(all.address);
  std::byte* contents = memory.bytes(all.address, all.bytes);
  analysis::unwritten_memory* unwritten =
      p.engine.checks && !memory.is_host_visible() ? &p.engine.checks->unwritten() : nullptr;
  const bool has_garbage = unwritten != nullptr && std::ranges::count(values.is_garbage, true) != 0;
  if (unwritten != nullptr)
    for_each_run(start_, size_,
                 [&](u64 offset) { unwritten->before_transfer(all.address + offset, size_.width); });
  std::vector<std::uint8_t> marks(has_garbage ? all.bytes : 0);
  for_each_element([&](s64 index, u64 offset) {
    const u64 bits = bits_of(values.numbers[index], form_.element);
    std::memcpy(contents + offset, &bits, form_.element.bytes());
    if (has_garbage && values.is_garbage[index]) std::fill_n(&marks[offset], form_.element.bytes(), 1);
  });
  if (has_garbage) plant_unwritten(start_, size_, contents, marks.data());
  if (unwritten == nullptr) return;
  for_each_run(start_, size_, [&](u64 offset) {
    has_garbage ? unwritten->forget_written(all.address + offset, size_.width)
                : unwritten->after_transfer(all.address + offset, {contents + offset, size_.width}, 0);
  });
}

}  // namespace checker::device
