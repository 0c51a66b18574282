// Which GPUs run the code of a target. A target is a number, such as 100 for sm_100, and a suffix, which is 'a', 'f' or 0.
#pragma once

namespace checker::ptx {

/// Machine code runs on the later GPUs of its own generation, and with the suffix 'a' on none but its own.
constexpr bool cubin_runs_on(int target, char suffix, int arch) {
  return suffix == 'a' ? target == arch : target <= arch && target / 10 == arch / 10;
}

/// PTX with no suffix also runs on every later generation.
constexpr bool ptx_runs_on(int target, char suffix, int arch) {
  return suffix == 0 ? target <= arch : cubin_runs_on(target, suffix, arch);
}

}  // namespace checker::ptx
