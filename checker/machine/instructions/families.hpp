// Each file in this folder gives meaning to a few opcodes, and lists them.
#pragma once

#include <span>
#include <string_view>

#include "machine/code/decoder.hpp"

namespace checker::machine {

using builder = action (*)(decoder&);

struct family {
  std::string_view opcode;
  builder build;
};

using family_list = std::span<const family>;

family_list access_families();
family_list atomic_families();
family_list bitwise_families();
family_list collective_families();
family_list comparison_families();
family_list control_families();
family_list conversion_families();
family_list copy_families();
family_list float_families();
family_list integer_families();
family_list launch_control_families();
family_list matrix_move_families();
family_list mbarrier_families();
family_list move_families();
family_list multimem_families();
family_list synchronisation_families();
family_list tcgen05_families();
family_list tensor_map_families();
family_list video_families();
family_list warp_product_families();
family_list warpgroup_product_families();

/// Throws `refusal` if there is none.
builder find_family(decoder& d);

/// For instructions that only tune a GPU.
inline action no_effect() {
  return [](warp&, lane_mask) {};
}

}  // namespace checker::machine
