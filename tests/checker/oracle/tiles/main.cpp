// `record FILE` stores what a GPU gives for each case; `compare FILE` demands the same bits, or for a sum of floats the case's
// tolerance. The file has, for each case, its name, a newline, and its output.
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>
#include <stdexcept>

#include <cuda_runtime_api.h>

#include "../operands.hpp"
#include "cases.hpp"

namespace oracle::tiles {
namespace {

/// With `b`, all the static shared memory that a kernel may have.
constexpr int a_bytes = 12 << 10;

void check(cudaError_t error, const std::string& doing) {
  if (error != cudaSuccess) throw std::runtime_error(doing + ": " + cudaGetErrorString(error));
}

/// Floats are from 1/4 to 2 in magnitude. Many 32-bit integers are close to overflowing.
std::uint32_t element_of(const std::string& type, std::uint32_t index, std::uint32_t random) {
  const auto float_of = [&](int exponent_bits, int fraction_bits) {
    const std::uint32_t exponent = (1U << (exponent_bits - 1)) - 1 - (random >> 24) % 3;
    return ((random >> 23 & 1) << exponent_bits | exponent) << fraction_bits |
           (random & ((1U << fraction_bits) - 1));
  };
  // Subnormals, ties for tf32, and the ends of the range.
  constexpr std::uint32_t edges[] = {0x00001000, 0x807ff000, 0x00003000, 0x3f801000, 0x3f803000,
                                     0x7f7ff800, 0x7f800000, 0x7f800001, 0xffc12345, 0x80000000};
  if (type.starts_with("index")) return type == "index8" ? index + index / 256 * 3 : index;
  if (type == "edges") return random % 3 == 0 ? edges[random / 3 % std::size(edges)] : float_of(8, 23);
  if (type == "s32") return index % 2 == 0 ? 0x7fff8000 + random % 0x10000 : random;
  return type == "f16"                     ? float_of(5, 10)
         : type == "bf16"                  ? float_of(8, 7)
         : type == "e4m3"                  ? float_of(4, 3)
         : type == "e5m2"                  ? float_of(5, 2)
         : type == "f32" || type == "tf32" ? float_of(8, 23)
                                           : random;
}

std::string input_for(const tile_case& which) {
  std::string bytes;
  std::mt19937 random(1);
  for (const std::string& type : which.types) {
    const int size = type.ends_with("16") ? 2 : type.ends_with("32") || type == "edges" ? 4 : 1;
    for (int i = 0; i < part_bytes / size; ++i) {
      const std::uint32_t value = element_of(type, i, random());
      bytes.append(reinterpret_cast<const char*>(&value), size);
    }
  }
  return bytes;
}

int output_bytes(const tile_case& which) {
  return which.output_bytes + 4 * which.threads * which.registers[3];
}

std::string kernel_for(const tile_case& which, std::size_t number) {
  std::ostringstream ptx;
  // The threads take 16 bytes each in turn, with the shared address in j and the global one in x.
  const auto copy = [&](const char* label, char array, const char* global, int bytes,
                        const std::string& move) {
    ptx << "shl.b32 i, tid, 4; " << label << ": mov.b32 j, " << array
        << "; add.u32 j, j, i; cvt.u64.u32 x, i; add.u64 x, x, " << global << "; " << move
        << " add.u32 i, i, " << 16 * which.threads << "; setp.lt.u32 p, i, " << bytes << "; @p bra " << label
        << ";\n";
  };
  const auto fetch = [](part from) {
    return "ld.global.v2.b64 {x, y}, [x+" + std::to_string(from * part_bytes) +
           "]; st.shared.v2.b64 [j], {x, y};";
  };
  ptx << ".visible .entry tile" << number
      << "(.param .align 64 .b8 given[128], .param .u64 input, .param .u64 output) {\n"
      << ".shared .align 1024 .b8 a[" << a_bytes << "]; .shared .align 1024 .b8 b[" << part_bytes
      << "]; .shared .align 8 .b64 bar;\n"
      << ".reg .pred p, q; .reg .b32 tid, i, j, a<8>, b<8>, c<64>, d<64>; .reg .b64 in, out, map, x, y;\n"
      << "mov.b32 tid, %tid.x; ld.param.u64 in, [input]; ld.param.u64 out, [output];\n"
      << "mov.b64 map, given; cvta.param.u64 map, map;\n"
      << "setp.eq.u32 p, tid, 0; @p mbarrier.init.shared.b64 [bar], 1;\n";
  copy("fetch_a", 'a', "in", a_bytes, fetch(shared_a));
  copy("fetch_b", 'b', "in", part_bytes, fetch(shared_b));
  ptx << "fence.proxy.async; bar.sync 0; mad.wide.u32 x, tid, 4, in;\n";
  for (int kind = 0; kind < 3; ++kind) {
    for (int i = 0; i < which.registers[kind]; ++i) {
      ptx << "ld.global.b32 " << "abc"[kind] << i << ", [x+"
          << (registers_a + kind) * part_bytes + 4 * which.threads * i << "];\n";
    }
  }
  ptx << which.code << "\nbar.sync 0; mad.wide.u32 x, tid, 4, out;\n";
  for (int i = 0; i < which.registers[3]; ++i)
    ptx << "st.global.b32 [x+" << 4 * which.threads * i << "], d" << i << ";\n";
  if (which.shows_shared)
    copy("show", 'b', "out", which.output_bytes,
         "{ .reg .b64 z; ld.shared.v2.b64 {y, z}, [j]; st.global.v2.b64 [x], {y, z}; }");
  ptx << "ret;\n}\n";
  return ptx.str();
}

std::string module_for(const std::vector<tile_case>& cases) {
  std::string ptx = ".version 8.7\n.target sm_90a\n.address_size 64\n";
  for (std::size_t i = 0; i < cases.size(); ++i) ptx += cases[i].code.empty() ? "" : kernel_for(cases[i], i);
  return ptx;
}

CUresult encode(CUtensorMap& map, tensor from, char* memory) {
  void* entry = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry, 12000, cudaEnableDefault, nullptr),
        "finding the encoder");
  const auto rank = static_cast<cuuint32_t>(from.sizes.size());
  // None of the pointers may be null.
  from.sizes.push_back(0), from.strides.push_back(0), from.box.push_back(0);
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(entry)(
      &map, from.type, rank, memory + from.offset, from.sizes.data(), from.strides.data(), from.box.data(),
      from.steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, from.swizzle, from.promotion, from.fill);
}

/// For a tensor at an address that is the same in every run. Empty if it cannot be encoded.
std::string bytes_of_map(const tensor& from) {
  CUtensorMap map{};
  if (encode(map, from, std::bit_cast<char*>(0x7f1234567800)) != CUDA_SUCCESS) return "";
  // Some drivers set this bit for a large tensor, and libraries clear it again.
  map.opaque[1] &= ~(cuuint64_t{1} << 21);
  return {reinterpret_cast<const char*>(&map), sizeof map};
}

std::string run(cudaLibrary_t library, std::size_t number, const tile_case& which, char* in) {
  char* out = in + std::size_t{part_count} * part_bytes;
  CUtensorMap map{};
  const CUresult encoded = which.map ? encode(map, *which.map, out) : CUDA_SUCCESS;
  if (which.code.empty()) return static_cast<char>(encoded) + (which.map ? bytes_of_map(*which.map) : "");
  if (encoded != CUDA_SUCCESS) throw std::runtime_error(which.name + ": the map is refused");

  std::string bytes = input_for(which);
  bytes += bytes.substr(std::size_t{registers_c} * part_bytes);
  cudaKernel_t kernel = nullptr;
  void* arguments[] = {&map, static_cast<void*>(&in), static_cast<void*>(&out)};
  check(cudaMemcpy(in, bytes.data(), bytes.size(), cudaMemcpyHostToDevice), which.name);
  check(cudaLibraryGetKernel(&kernel, library, ("tile" + std::to_string(number)).c_str()), which.name);
  check(cudaLaunchKernel(kernel, dim3(1), dim3(which.threads), arguments, 0, nullptr), which.name);
  bytes.resize(output_bytes(which));
  check(cudaMemcpy(bytes.data(), out, bytes.size(), cudaMemcpyDeviceToHost), which.name);
  return bytes;
}

bool agrees(const tile_case& which, const std::string& ours, std::istream& file) {
  std::string stored;
  if (!std::getline(file, stored) || stored != which.name)
    throw std::runtime_error("the file lacks `" + which.name + "`: record it again on a GPU");
  stored.resize(ours.size());
  if (!file.read(stored.data(), static_cast<std::streamsize>(stored.size())))
    throw std::runtime_error("the file is cut short");
  const value_type type(which.result_type);
  const std::size_t step = type.element_bits / 8;
  for (std::size_t at = 0; at < ours.size(); at += step) {
    const std::size_t size = std::min(step, ours.size() - at);
    std::uint64_t x = 0, y = 0;
    std::memcpy(&x, &ours[at], size);
    std::memcpy(&y, &stored[at], size);
    if (x == y || (which.tolerance != 0 && std::fabs(type.value_of(x) - type.value_of(y)) <= which.tolerance))
      continue;
    std::printf("%s: %lx at byte %zu, where the GPU gave %lx\n", which.name.c_str(), x, at, y);
    return false;
  }
  return true;
}

std::vector<tile_case> all_cases() {
  std::vector<tile_case> all = matrix_cases();
  for (const tile_case& each : tensor_cases()) all.push_back(each);
  return all;
}

int run_all(bool records, const char* path) {
  const std::vector<tile_case> cases = all_cases();
  cudaLibrary_t library = nullptr;
  void* memory = nullptr;
  check(cudaLibraryLoadData(&library, module_for(cases).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading the cases");
  check(cudaMalloc(&memory, std::size_t{part_count + 1} * part_bytes), "allocating");
  std::ifstream stored(path, std::ios::binary);
  std::string fresh;
  int differences = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const std::string output = run(library, i, cases[i], static_cast<char*>(memory));
    if (!records && !agrees(cases[i], output, stored)) ++differences;
    fresh += cases[i].name + '\n' + output;
  }
  if (records && !(std::ofstream(path, std::ios::binary) << fresh << std::flush))
    throw std::runtime_error(std::string("cannot write ") + path);
  std::printf("%zu cases, %d differ\n", cases.size(), differences);
  return differences == 0 ? 0 : 1;
}

}  // namespace
}  // namespace oracle::tiles

int main(int argc, char** argv) try {
  using namespace oracle::tiles;
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "ptx") return std::fputs(module_for(all_cases()).c_str(), stdout) < 0 ? 1 : 0;
  if (argc != 3 || (mode != "record" && mode != "compare"))
    throw std::runtime_error("usage: tile_oracle record FILE | compare FILE | ptx");
  return run_all(mode == "record", argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
