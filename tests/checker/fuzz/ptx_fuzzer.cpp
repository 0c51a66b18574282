#include "ptx/errors.hpp"
#include "ptx/module.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  checker::ptx::parse({data, size});
  return 0;
} catch (const checker::refusal&) {
  return 0;
}
