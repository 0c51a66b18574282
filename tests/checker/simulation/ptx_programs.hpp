// Runs the kernel `k` of some PTX, which takes one address, on the bare machine.
#pragma once

#include <cstring>

#include <gtest/gtest.h>

#include "machine/code/image.hpp"
#include "machine/scheduling/scheduler.hpp"

namespace test {

using namespace checker::machine;

inline std::unique_ptr<image> load(world& where, const std::string& source) {
  std::vector<checker::ptx::module> modules;
  modules.push_back(checker::ptx::parse(source));
  return std::make_unique<image>(where, std::move(modules));
}

inline void run(world& where, image& code, const launch_shape& shape, u64 seed, u64 data,
                const std::function<void(launch&)>& prepare) {
  launch l(where, code.link(code.find("k"), 0), shape);
  ASSERT_EQ(l.program.unsupported, "");
  l.parameters.resize(sizeof data);
  std::memcpy(l.parameters.data(), &data, sizeof data);
  prepare(l);
  scheduler kernels(where, seed);
  kernels.start(l);
  while (!kernels.empty()) ASSERT_NE(kernels.run_round(), scheduler::progress::stuck);
}

}  // namespace test
