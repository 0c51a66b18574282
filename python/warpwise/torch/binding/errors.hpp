// Errors that reach Python as the exception that the manual names.
#pragma once

#include <stdexcept>
#include <string>

// PyTorch calls its operators through pybind11, which lets an exception of this class choose its Python type. The class is declared
// here, with the one function of Python's stable ABI that it needs, so that building the binding takes no headers of Python.
namespace pybind11 {
class builtin_exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  virtual void set_error() const = 0;
};
}  // namespace pybind11

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void* PyObject_CallFunction(void* callable, const char* format, ...);

namespace warpwise::detail::operators {

/// `_raise_error` of _binding.py.
inline void* python_raiser = nullptr;

class python_error : public pybind11::builtin_exception {
 public:
  /// `type` is one of the names that `_raise_error` knows.
  python_error(const char* type, const std::string& message) : builtin_exception(message), type_(type) {}

  void set_error() const override { PyObject_CallFunction(python_raiser, "ss", type_, what()); }

 private:
  const char* type_;
};

inline python_error value_error(const std::string& message) { return {"ValueError", "warpwise: " + message}; }
inline python_error type_error(const std::string& message) { return {"TypeError", "warpwise: " + message}; }

/// Raises again what Python code that the binding called has raised and kept.
inline python_error kept_error() { return {"kept", "warpwise: a call into Python failed"}; }

}  // namespace warpwise::detail::operators
