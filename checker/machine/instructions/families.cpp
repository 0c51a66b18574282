#include "machine/instructions/families.hpp"

namespace checker::machine {
namespace {

struct exclusion {
  std::string_view word;
  std::string_view feature;
};

constexpr std::string_view sparse = "sparse matrices are not simulated";
constexpr std::string_view textures = "textures and surfaces are not simulated";

/// By opcode or modifier.
constexpr exclusion exclusions[] = {
    {"sp", sparse},
    {"sp::ordered_metadata", sparse},
    {"fabric", "operations on a fabric of GPUs are not simulated"},
    {"tex", textures},
    {"tld4", textures},
    {"txq", textures},
    {"suld", textures},
    {"sust", textures},
    {"sured", textures},
    {"suq", textures},
};

builder find_in(family_list families, std::string_view opcode) {
  for (const family& each : families) {
    if (each.opcode == opcode) return each.build;
  }
  return nullptr;
}

}  // namespace

builder find_family(decoder& d) {
  const std::string_view opcode = d.source.opcode;
  for (const auto& [word, feature] : exclusions) {
    if (opcode == word || d.has(word)) d.unsupported(feature);
  }
  // Floats share some opcodes with integers.
  if (const auto type = d.peek_type(); type && type->is_float()) {
    if (const builder found = find_in(float_families(), opcode)) return found;
  }
  for (const auto list : {move_families,
                          launch_control_families,
                          integer_families,
                          access_families,
                          control_families,
                          comparison_families,
                          bitwise_families,
                          conversion_families,
                          collective_families,
                          synchronisation_families,
                          atomic_families,
                          mbarrier_families,
                          copy_families,
                          video_families,
                          matrix_move_families,
                          warp_product_families,
                          warpgroup_product_families,
                          tcgen05_families,
                          tensor_map_families,
                          multimem_families}) {
    if (const builder found = find_in(list(), opcode)) return found;
  }
  d.unsupported("its opcode is unknown");
}

}  // namespace checker::machine
