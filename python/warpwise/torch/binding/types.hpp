// Element types and shapes, and how messages spell them.
#pragma once

#include <algorithm>
#include <initializer_list>

#include <torch/csrc/stable/library.h>

#include "errors.hpp"

namespace warpwise::detail::operators {

namespace stable = torch::stable;
using dtype = torch::headeronly::ScalarType;
using dtypes = std::initializer_list<dtype>;
using sizes = torch::headeronly::IntHeaderOnlyArrayRef;

inline constexpr dtypes float_types{dtype::Float, dtype::Half, dtype::BFloat16};
inline constexpr dtypes index_types{dtype::Int, dtype::Long};
inline constexpr dtypes fp8_types{dtype::Float8_e4m3fn, dtype::Float8_e5m2};

struct type_facts {
  dtype type;
  const char* in_python;
  /// Null for a type that only the operators which move bytes can take.
  const char* in_cpp;
  /// The stable ABI's number for it, which takes a dozen calls to find.
  std::int32_t code = stable::detail::to<std::int32_t>(stable::detail::from(type));
  std::int64_t bytes = static_cast<std::int64_t>(aoti_torch_dtype_element_size(code));
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): every PyTorch that can load the binding has these types.
inline const type_facts known_types[] = {
    {dtype::BFloat16, "bfloat16", "__nv_bfloat16"},
    {dtype::Half, "float16", "__half"},
    {dtype::Float, "float32", "float"},
    {dtype::Float8_e4m3fn, "float8_e4m3fn", "__nv_fp8_e4m3"},
    {dtype::Float8_e5m2, "float8_e5m2", "__nv_fp8_e5m2"},
    {dtype::Int, "int32", "std::int32_t"},
    {dtype::Long, "int64", "std::int64_t"},
    {dtype::Short, "int16", "std::int16_t"},
    {dtype::Char, "int8", "std::int8_t"},
    {dtype::Byte, "uint8", "std::uint8_t"},
    {dtype::Bool, "bool", "bool"},
    {dtype::Double, "float64", nullptr},
};

inline type_facts facts_of(dtype type) {
  for (const type_facts& each : known_types)
    if (each.type == type) return each;
  return {type, torch::headeronly::toString(type), nullptr};
}

inline type_facts facts_of(std::int32_t code) {
  for (const type_facts& each : known_types)
    if (each.code == code) return each;
  return facts_of(stable::detail::to<dtype>(stable::detail::from(code)));
}

inline const char* in_cpp(dtype type) { return facts_of(type).in_cpp; }
inline std::string text_of(dtype type) { return facts_of(type).in_python; }

inline std::string text_of(sizes all) {
  std::string text;
  for (const std::int64_t each : all) text += (text.empty() ? "" : ", ") + std::to_string(each);
  return "(" + text + (all.size() == 1 ? ",)" : ")");
}

inline std::int64_t product_of(sizes all) {
  std::int64_t product = 1;
  for (const std::int64_t each : all) product *= each;
  return product;
}

inline constexpr std::size_t most_dimensions = 64;

/// Sizes or strides. A call is short enough that allocating them would show.
class shape {
 public:
  explicit shape(std::size_t count) : count_(count) { std::fill_n(values_, count, 0); }
  shape(sizes first, std::int64_t last) : count_(first.size() + 1) {
    *std::copy(first.begin(), first.end(), values_) = last;
  }

  std::size_t size() const { return count_; }
  std::int64_t& operator[](std::size_t i) { return values_[i]; }
  std::int64_t operator[](std::size_t i) const { return values_[i]; }
  operator sizes() const { return {values_, count_}; }

 private:
  std::int64_t values_[most_dimensions + 1];
  std::size_t count_;
};

inline void require_type(const char* name, dtype type, dtypes allowed) {
  if (std::find(allowed.begin(), allowed.end(), type) != allowed.end()) return;
  std::string names;
  for (const dtype* each = allowed.begin(); each != allowed.end(); ++each)
    if (std::find(allowed.begin(), each, *each) == each)
      names += (names.empty() ? "" : " or ") + text_of(*each);
  throw type_error(std::string(name) + " must be " + names + ", not " + text_of(type));
}

}  // namespace warpwise::detail::operators
