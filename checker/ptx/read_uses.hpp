// What a program does with the value of a volatile load or an atomic, which tells a flag from data.
#pragma once

#include <map>

#include "ptx/module.hpp"

namespace checker::ptx {

enum class value_use : std::uint8_t {
  /// It is only computed with and stored, or is dropped.
  data,
  /// It reaches a branch, or other threads.
  decides,
  /// It decides whether it is read again, or goes where it cannot be followed.
  polls,
};

/// For each volatile load and each atom.
std::map<const instruction*, value_use> uses_of_reads(const function& code);

}  // namespace checker::ptx
