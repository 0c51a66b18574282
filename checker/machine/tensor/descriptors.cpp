#include "machine/tensor/descriptors.hpp"

#include <fmt/core.h>

#include "machine/tensor/tensor_memory.hpp"
#include "ptx/errors.hpp"

namespace checker::machine {
namespace {

using product_kinds = tensor_product_form::kinds;

int descriptor_field(u64 bits, int first, int count) {
  return static_cast<int>(bits >> first & low_bits(count));
}

[[noreturn]] void refuse_descriptor(const warp& w, std::string_view feature) {
  throw refusal(
      fmt::format("the kernel {} uses tcgen05 with {}, which is not simulated. Run this kernel on a GPU, "
                  "or leave it out of the checked run",
                  w.launch.program.name, feature));
}

std::optional<ptx::type> factor_type_of(product_kinds kind, int code) {
  using ptx::type_kind;
  using choices = std::array<std::optional<ptx::type>, 8>;
  switch (kind) {
    case product_kinds::f16: return choices{ptx::f16, ptx::type{type_kind::bf16, 16}}[code];
    case product_kinds::tf32:
      return choices{std::nullopt, std::nullopt, ptx::type{type_kind::tf32, 32}}[code];
    case product_kinds::i8:
      return choices{ptx::type{type_kind::unsigned_integer, 8},
                     ptx::type{type_kind::signed_integer, 8}}[code];
    case product_kinds::f8f6f4:
    case product_kinds::mxf8f6f4:
      return choices{ptx::e4m3, ptx::e5m2, std::nullopt, ptx::e2m3, ptx::e3m2, ptx::e2m1}[code];
    default: return choices{std::nullopt, ptx::e2m1}[code];
  }
}

std::optional<ptx::type> result_type_of(product_kinds kind, int code, const tensor_product_shape& shape) {
  if (kind == product_kinds::i8)
    return code == 2 ? std::optional(ptx::type{ptx::type_kind::signed_integer, 32}) : std::nullopt;
  if (code == 1) return ptx::f32;
  const bool may_be_half = kind == product_kinds::f8f6f4 || shape.factors == std::array{ptx::f16, ptx::f16};
  return code == 0 && may_be_half ? std::optional(ptx::f16) : std::nullopt;
}

bool is_valid_shape(const tensor_product_form& form, const tensor_product_shape& shape) {
  const int m = shape.m, n = shape.n, blocks = form.is_for_pair ? 2 : 1;
  if (form.is_weight_stationary) return (m == 32 || m == 64 || m == 128) && (n == 64 || n == 128 || n == 256);
  const bool may_have_64_rows = form.scale_count == 0 || form.is_for_pair;
  const bool steps_by_16 = (shape.transposes[1] && shape.factors[1].bits <= 8) ||
                           (form.kind == product_kinds::i8 && (form.is_for_pair || n > 32));
  return (m == 128 * blocks || (m == 64 * blocks && may_have_64_rows)) && n != 0 && n <= 256 &&
         n % ((steps_by_16 ? 16 : 8) * blocks) == 0;
}

}  // namespace

tensor_product_shape read_instruction_descriptor(const warp& w, int lane, const tensor_product_form& form,
                                                 u32 bits) {
  const auto field = [&](int first, int count = 1) { return descriptor_field(bits, first, count); };
  const auto invalid = [&](std::string_view why) {
    misuse_tensor_memory(w, lane,
                         fmt::format("the instruction descriptor {:#010x} of a tcgen05.mma {}", bits, why),
                         "compare each of its fields with the tables in the PTX manual");
  };
  const bool packs_nibbles = form.kind >= product_kinds::mxf4;
  if (field(2) != 0) refuse_descriptor(w, "a sparse matrix");
  if (packs_nibbles && field(31) != 0) refuse_descriptor(w, "K = 96");

  tensor_product_shape shape;
  shape.m = field(24, 5) * 16;
  shape.n = field(17, 6) * 8;
  shape.sign = field(13) != field(14) ? -1 : 1;
  for (int i = 0; i < 2; ++i) {
    const std::optional<ptx::type> type = factor_type_of(form.kind, field(7 + 3 * i, 3));
    if (!type) invalid("gives a factor a type that its kind does not have");
    shape.factors[i] = type.value_or(ptx::f32);
    shape.transposes[i] = field(15 + i) != 0;
    if (shape.transposes[i] && packs_nibbles) invalid("transposes a factor, which its kind does not allow");
  }
  shape.chunk_elements = 128 / (packs_nibbles ? 4 : std::max(shape.factors[0].bits, 8));
  if (!is_valid_shape(form, shape))
    invalid(fmt::format("has M = {} and N = {}, which is not a shape of this form", shape.m, shape.n));

  if (form.scale_count == 0) {
    const std::optional<ptx::type> result = result_type_of(form.kind, field(4, 2), shape);
    if (!result) invalid("gives the accumulator a type that its factors do not allow");
    shape.result = result.value_or(ptx::f32);
    shape.saturates = field(3) != 0;
    if (form.kind == product_kinds::i8 && field(13, 2) != 0) invalid("negates a factor of integers");
    return shape;
  }
  shape.scale = field(23) != 0 ? ptx::ue8m0 : ptx::ue4m3;
  if (field(23) == 0 && form.scale_count != 4) invalid("has ue4m3 scales, which need blocks of 16");
  shape.first_scale_bytes = {field(29, 2), field(4, 2)};
  for (const int first : shape.first_scale_bytes) {
    if (first % form.scale_count != 0)
      invalid(fmt::format("takes {} scales from byte {} of a word", form.scale_count, first));
  }
  return shape;
}

shared_layout read_shared_descriptor(const warp& w, int lane, u64 bits, ptx::type element,
                                     bool is_transposed) {
  const auto invalid = [&](std::string_view why) {
    misuse_tensor_memory(w, lane, fmt::format("the shared memory descriptor {:#018x} {}", bits, why),
                         "compare each of its fields with the table in the PTX manual");
  };
  constexpr int wide_atoms = 1;
  const int swizzle = descriptor_field(bits, 61, 3);
  if (descriptor_field(bits, 46, 3) != 1)
    invalid("lacks the 1 in bits 46 to 48, as a descriptor for wgmma does");
  if (descriptor_field(bits, 52, 1) != 0)
    refuse_descriptor(w, "an absolute address for the leading dimension");
  if (swizzle % 2 != 0 && swizzle != wide_atoms) invalid("names no swizzle");
  if (is_transposed && (swizzle == wide_atoms) != (element.bits == 32))
    invalid("has the wrong swizzle: a transposed factor has atoms of 32 bytes if it is tf32, and only then");
  if (!is_transposed && swizzle == wide_atoms) refuse_descriptor(w, "atoms of 32 bytes along K");
  // The other swizzles have the bits that they have for wgmma.
  shared_layout layout(bits);
  if (swizzle == wide_atoms) std::tie(layout.span, layout.atom, layout.lines) = std::tuple(128, 32, 4);
  return layout;
}

// The manual's table swaps the meanings of the two spans. These are those of its examples.
zero_column_mask::zero_column_mask(u64 bits, const tensor_product_shape& shape)
    : shift(descriptor_field(bits, 56, 6)) {
  if (descriptor_field(bits, 39, 1) == 0) return;
  const int skipped = descriptor_field(bits, 40, 8) + 1, used = descriptor_field(bits, 48, 8) + 1;
  const int in_part = shape.n * shape.m / tensor_lanes;
  for (int row = 0; row < shape.n; ++row) {
    const int part = row / in_part;
    const int place = (row % in_part + descriptor_field(bits, 8 * part, 8)) % (skipped + used);
    zeros[row] = descriptor_field(bits, 32 + part, 1) != 0 ? place < skipped : place >= used;
  }
}

}  // namespace checker::machine
