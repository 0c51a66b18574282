#include "ptx/errors.hpp"
#include "ptx/fat_binary.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) try {
  for (const checker::ptx::fat_entry& each : checker::ptx::read_entries({data, size}))
    checker::ptx::unpack(each);
  return 0;
} catch (const checker::refusal&) {
  return 0;
}
