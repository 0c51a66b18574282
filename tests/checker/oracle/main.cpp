// Runs each instruction form on edge-case and random operands. `record FILE` stores what a GPU gives;
// `compare FILE` demands the same bits, or for an approximate instruction the manual's bound.
// The file has, for each form, its code, a newline, and its results in their own size, low byte first.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include <cuda_runtime_api.h>

#include "operands.hpp"

namespace oracle {
namespace {

using results = std::vector<std::uint64_t>;

void check(cudaError_t error, const std::string& doing) {
  if (error != cudaSuccess) throw std::runtime_error(doing + ": " + cudaGetErrorString(error));
}

/// Each thread's 96 bytes: its operands, its result at 40, and its scratch space at 64.
constexpr std::size_t record_words = 12;
constexpr std::size_t result_word = 5;

std::string kernel_for(const form& which, std::size_t number) {
  const int bits = value_type(which.result).register_bits();
  std::ostringstream ptx;
  ptx << ".visible .entry form" << number << "(.param .u64 records) {\n"
      << ".shared .align 16 .b8 scratch[1024]; .reg .pred k, p, q; .reg .b32 i, j, shared; .reg .b64 own, "
         "global;\n"
      << ".reg .b" << bits << " d, t, u;\n"
      << "mov.b32 i, %tid.x; mov.b32 shared, scratch; mad.lo.u32 shared, i, 32, shared; mov.b32 j, "
         "%ctaid.x;\n"
      << "mad.lo.u32 i, j, 32, i; ld.param.u64 own, [records]; mad.wide.u32 own, i, 96, own; add.u64 global, "
         "own, 64;\n"
      << "ld.global.b32 i, [own+32]; and.b32 i, i, 1; setp.ne.b32 k, i, 0;\n";
  for (std::size_t i = 0; i < which.inputs.size(); ++i) {
    const int width = value_type(which.inputs[i]).register_bits();
    ptx << ".reg .b" << width << ' ' << "abce"[i] << "; ld.global.b" << width << ' ' << "abce"[i] << ", [own+"
        << 8 * i << "];\n";
  }
  ptx << which.code << "\nst.global.b" << bits << " [own+40], d;\nret;\n}\n";
  return ptx.str();
}

std::string module_for(const std::vector<form>& forms) {
  std::string ptx = ".version 8.4\n.target sm_90\n.address_size 64\n";
  for (std::size_t i = 0; i < forms.size(); ++i) ptx += kernel_for(forms[i], i);
  return ptx;
}

results run(cudaLibrary_t library, std::size_t number, const form& which) {
  const std::vector<operands> cases = cases_for(which);
  std::vector<std::array<std::uint64_t, record_words>> records(cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i)
    std::copy(cases[i].begin(), cases[i].end(), records[i].begin());
  const std::size_t bytes = records.size() * sizeof records[0];
  void* memory = nullptr;
  cudaKernel_t kernel = nullptr;
  void* arguments[] = {static_cast<void*>(&memory)};
  check(cudaMalloc(&memory, bytes), which.code);
  check(cudaMemcpy(memory, records.data(), bytes, cudaMemcpyHostToDevice), which.code);
  check(cudaLibraryGetKernel(&kernel, library, ("form" + std::to_string(number)).c_str()), which.code);
  check(cudaLaunchKernel(kernel, dim3(cases.size() / 32), dim3(32), arguments, 0, nullptr), which.code);
  check(cudaMemcpy(records.data(), memory, bytes, cudaMemcpyDeviceToHost), which.code);
  check(cudaFree(memory), which.code);
  results values;
  for (const auto& each : records) values.push_back(each[result_word]);
  return values;
}

bool agree(const form& which, const operands& inputs, std::uint64_t ours, std::uint64_t stored) {
  const tolerance& allowed = which.tolerance;
  if (ours == stored || allowed.is_exact()) return ours == stored;
  const value_type type(which.result);
  for (int i = 0; i < type.elements; ++i) {
    const double input = type.value_of(type.element(inputs[0], i));
    if (allowed.largest_input != 0 && std::isfinite(input) && std::fabs(input) > allowed.largest_input)
      continue;
    if (type.element(ours, i) == type.element(stored, i)) continue;
    const double x = type.value_of(type.element(ours, i)), y = type.value_of(type.element(stored, i));
    // The simulator's result is the exact one, rounded. No relative bound can cover the GPU's rounding of a subnormal.
    const double rounding = type.ulp_at(x) == type.ulp_at(0) ? 1 : 0.5;
    const double bound = (allowed.ulps + rounding) * type.ulp_at(x) +
                         std::max(allowed.relative * std::fabs(x), allowed.absolute);
    if (!std::isfinite(x) || !(std::fabs(x - y) <= bound)) return false;
  }
  return true;
}

int count_differences(const form& which, const results& ours, std::istream& file) {
  std::string code;
  if (!std::getline(file, code) || code != which.code)
    throw std::runtime_error("the file lacks `" + which.code + "`: record it again on a GPU");
  const std::vector<operands> cases = cases_for(which);
  int differences = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    std::uint64_t stored = 0;
    if (!file.read(reinterpret_cast<char*>(&stored), value_type(which.result).register_bits() / 8))
      throw std::runtime_error("the file is cut short");
    if (agree(which, cases[i], ours[i], stored) || ++differences > 3) continue;
    std::printf("%s  a=%lx b=%lx c=%lx e=%lx: %lx, where the GPU gave %lx\n", code.c_str(), cases[i][0],
                cases[i][1], cases[i][2], cases[i][3], ours[i], stored);
  }
  return differences;
}

int run_all(bool records, const char* path) {
  const std::vector<form> forms = all_forms();
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, module_for(forms).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading the forms");
  std::ifstream stored(path, std::ios::binary);
  std::string fresh;
  std::size_t count = 0;
  int differences = 0;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    const results values = run(library, i, forms[i]);
    count += values.size();
    if (!records) differences += count_differences(forms[i], values, stored);
    fresh += forms[i].code + '\n';
    for (const std::uint64_t& each : values)
      fresh.append(reinterpret_cast<const char*>(&each), value_type(forms[i].result).register_bits() / 8);
  }
  if (records && !(std::ofstream(path, std::ios::binary) << fresh << std::flush))
    throw std::runtime_error(std::string("cannot write ") + path);
  std::printf("%zu forms, %zu results, %d differ\n", forms.size(), count, differences);
  return differences == 0 ? 0 : 1;
}

}  // namespace
}  // namespace oracle

int main(int argc, char** argv) try {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "ptx") return std::fputs(oracle::module_for(oracle::all_forms()).c_str(), stdout) < 0 ? 1 : 0;
  if (argc != 3 || (mode != "record" && mode != "compare"))
    throw std::runtime_error("usage: instruction_oracle record FILE | compare FILE | ptx");
  return oracle::run_all(mode == "record", argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
