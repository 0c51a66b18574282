#pragma once

#include <cstddef>
#include <stdexcept>

namespace checker {

/// The program cannot be run. The message names the cause and the remedy.
class refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace ptx {

inline constexpr std::size_t max_module_bytes = std::size_t{256} << 20;

/// How deep blocks, operands, expressions and initialisers may nest.
inline constexpr int max_nesting = 64;

}  // namespace ptx
}  // namespace checker
