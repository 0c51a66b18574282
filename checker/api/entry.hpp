// Turns a function `void f(process&, arguments...)`, which fails by throwing, into an exported entry point.
// It may also return an error that is no failure, such as "not ready". Trailing arguments may be left out.
#pragma once

#include <algorithm>
#include <string_view>
#include <type_traits>

#include "api/process.hpp"

namespace checker::api {

/// In the numbers of the interface that the current call came through.
int code_of(error cause, bool is_driver);

const char* error_name_of(int code, bool is_driver);

/// Holds the lock while `body(process, closure)` runs, and returns the interface's code. `name` is the entry
/// point's, which says what interface it is of.
int run_call(std::string_view name, error (*body)(process&, void*), void* closure) noexcept;

template <class Body>
int run_call(std::string_view name, Body body) noexcept {
  const auto call = [](process& p, void* closure) {
    Body& typed = *static_cast<Body*>(closure);
    if constexpr (std::is_void_v<decltype(typed(p))>) {
      return typed(p), error::none;
    } else {
      return typed(p);
    }
  };
  return run_call(name, call, &body);
}

/// For what is neither interface's entry point. Returns whether it succeeded.
template <class Body>
bool run_aside(Body body) noexcept {
  return run_call("", body) == 0;
}

constexpr call_style style_of(std::string_view name) {
  return {!name.starts_with("cuda") && !name.starts_with("__cuda"),
          name.ends_with("_ptsz") || name.ends_with("_ptds")};
}

/// A string that can be a template's argument.
template <std::size_t Size>
struct entry_name {
  // NOLINTNEXTLINE(google-explicit-constructor): a literal must convert.
  constexpr entry_name(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }
  char text[Size]{};
};

template <entry_name Name, auto Function>
struct entry_point;

template <class Result, class... Arguments>
int call_entry(const char* name, Result (*function)(process&, Arguments...), Arguments... arguments) {
  return run_call(name, [&](process& p) { return function(p, arguments...); });
}

template <entry_name Name, class Result, class... Arguments, Result (*Function)(process&, Arguments...)>
struct entry_point<Name, Function> {
  static int call(Arguments... arguments) {
    return call_entry<Result, Arguments...>(Name.text, Function, arguments...);
  }
};

/// For a call that only tunes a GPU.
inline void accept_hint(process& p) { p.current_context(); }

}  // namespace checker::api

// Names are strings, as the toolkit's headers declare them with other types, and redefine many as macros.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EXPORT_NUMBERED(number, name, ...)                                              \
  extern "C" {                                                                          \
  [[gnu::used]] static auto* resolve_##number() { return &__VA_ARGS__; }                \
  [[gnu::visibility("default"),                                                         \
    gnu::ifunc("resolve_" #number)]] decltype(__VA_ARGS__) exported_##number asm(name); \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define EXPORT_COUNTED(number, ...) EXPORT_NUMBERED(number, __VA_ARGS__)

/// Exports a function as it is.
#define EXPORT(name, ...) EXPORT_COUNTED(__COUNTER__, name, __VA_ARGS__)

#define ENTRY(name, ...) EXPORT(name, checker::api::entry_point<name, __VA_ARGS__>::call)

/// These add the form in which stream 0 is the calling thread's own: of a call that takes a stream, and of one
/// that always uses stream 0.
#define STREAM_ENTRY(name, ...) ENTRY(name, __VA_ARGS__) ENTRY(name "_ptsz", __VA_ARGS__)
#define DEFAULT_STREAM_ENTRY(name, ...) ENTRY(name, __VA_ARGS__) ENTRY(name "_ptds", __VA_ARGS__)
