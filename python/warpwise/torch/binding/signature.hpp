// An operator's parameters, which Python takes from its schema, and their values in one call.
#pragma once

#include <sstream>

#include "rows.hpp"

namespace warpwise::detail::operators {

struct parameter {
  std::string name;
  /// As the schema spells it.
  std::string type;
  /// For a formula's tensor: how it is used, whether it is written, the size of its groups, and its only type or "any".
  std::string use;
  bool is_written = false;
  std::int64_t group_size = 0;
  std::string pinned_type;

  bool is_tensor = false;
  bool is_optional = false;
};

/// One parameter on each line, with its first six members in order.
inline std::vector<parameter> parse_parameters(const char* text) {
  std::istringstream lines(text);
  std::vector<parameter> all;
  for (parameter each; lines >> each.name >> each.type >> each.use >> each.is_written >> each.group_size >>
                       each.pinned_type;) {
    each.is_optional = each.type.back() == '?';
    if (each.is_optional) each.type.pop_back();
    each.is_tensor = each.type == "Tensor";
    all.push_back(each);
  }
  return all;
}

/// An argument of any type. Only the member of its parameter's type is set.
struct value {
  tensor held;
  std::optional<double> number;
  std::int64_t integer = 0;
  std::vector<std::int64_t> integers;
  std::string text;
  std::optional<dtype> type;

  /// Takes over what the dispatcher's stack owns.
  value(const parameter& declared, StableIValue boxed) : held(declared.name.c_str()) {
    using stable::detail::to;
    if (declared.is_tensor) {
      held.adopt(declared.is_optional ? to<std::optional<AtenTensorHandle>>(boxed).value_or(nullptr)
                                      : to<AtenTensorHandle>(boxed));
      return;
    }
    switch (declared.type.front()) {
      case 'f': number = declared.is_optional ? to<std::optional<double>>(boxed) : to<double>(boxed); break;
      case 'i': integer = to<std::int64_t>(boxed); break;
      case 'L': integers = to<std::vector<std::int64_t>>(boxed); break;
      case 'b': integer = to<bool>(boxed); break;
      case 's': text = to<std::string>(boxed); break;
      default: type = to<std::optional<dtype>>(boxed);
    }
  }
};

template <class Parameter>
decltype(auto) as_parameter(const value* given) {
  if constexpr (std::is_same_v<Parameter, const tensor&>) {
    return (given->held);
  } else if constexpr (std::is_same_v<Parameter, const std::string&>) {
    return (given->text);
  } else if constexpr (std::is_same_v<Parameter, const std::vector<std::int64_t>&>) {
    return (given->integers);
  } else if constexpr (std::is_same_v<Parameter, double>) {
    return given->number.value_or(0);
  } else if constexpr (std::is_same_v<Parameter, std::optional<double>>) {
    return given->number;
  } else if constexpr (std::is_integral_v<Parameter>) {
    return static_cast<Parameter>(given->integer);
  } else if constexpr (std::is_same_v<Parameter, to_fp8>) {
    return to_fp8{given[0].text, given[1].integer != 0, given[2].held, given[3].type};
  } else if constexpr (std::is_same_v<Parameter, to_fp4>) {
    return to_fp4{given[0].text, given[1].held};
  } else if constexpr (std::is_same_v<Parameter, std::optional<dtype>>) {
    return given->type;
  } else {
    return Parameter::of(given);
  }
}

template <class... Parameters, std::size_t... Places>
void call_with(void (*function)(call&, Parameters...), call& in, const value* values,
               std::index_sequence<Places...>) {
  function(in, as_parameter<Parameters>(values + Places)...);
}

template <class... Parameters>
void call_with(void (*function)(call&, Parameters...), call& in, const value* values) {
  call_with(function, in, values, std::index_sequence_for<Parameters...>{});
}

}  // namespace warpwise::detail::operators
