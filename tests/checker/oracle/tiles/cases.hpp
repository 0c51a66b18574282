// Small kernels on matrices and tensor maps, whose results are compared with a GPU's.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <cuda.h>

namespace oracle::tiles {

/// The parts of a kernel's input, each of `part_bytes`. The first two are copied to the shared arrays `a` and `b`.
enum part { shared_a, shared_b, registers_a, registers_b, registers_c, part_count };
inline constexpr int part_bytes = 32 << 10;

/// The arguments of cuTensorMapEncodeTiled.
struct tensor {
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT16;
  std::vector<cuuint64_t> sizes = {72, 12};
  /// In bytes, from the second dimension on.
  std::vector<cuuint64_t> strides = {160};
  std::vector<cuuint32_t> box = {16, 8};
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
  std::array<cuuint32_t, 6> steps = {1, 1, 1, 1, 1, 1};
  CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  CUtensorMapL2promotion promotion = CU_TENSOR_MAP_L2_PROMOTION_NONE;
  /// From the start of the output, where the tensor lies.
  int offset = 0;
};

/// `code` may use the registers a0, b0, c0 and so on, which come from the input, and d0 and so on, which go to the output. It also
/// has the addresses `in`, `out`, `map` and `bar`, the thread's number `tid`, and the temporaries i, j, x, y, p and q.
struct tile_case {
  std::string name;
  std::string code = {};
  int threads = 32;
  /// What the input's parts are filled with. "index8" to "index32" count up.
  std::array<std::string, part_count> types = {"b32", "b32", "b32", "b32", "b32"};
  /// How many each of a, b, c and d.
  std::array<int, 4> registers = {};

  /// Unless there are registers d, the output starts as so many bytes of the last part.
  int output_bytes = 0;
  /// The start of `b` is copied to the output at the end.
  bool shows_shared = false;
  std::string result_type = "b32";
  /// For floats, an absolute difference.
  double tolerance = 0;

  /// With no code, the result is what the encoding returns, and the bytes that it gives.
  std::optional<tensor> map = {};
};

std::vector<tile_case> matrix_cases();
std::vector<tile_case> tensor_cases();

}  // namespace oracle::tiles
