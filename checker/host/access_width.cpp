#include "host/access_width.hpp"

namespace checker::host {
namespace {

enum class prefix { none, operand_size, repeat, repeat_unequal };

std::size_t of_vector_move(std::uint8_t opcode, prefix given, std::size_t vector_bytes) {
  switch (opcode) {
    case 0x10:
    case 0x11: return given == prefix::repeat ? 4 : given == prefix::repeat_unequal ? 8 : vector_bytes;
    case 0x28:
    case 0x29: return vector_bytes;
    case 0x6f:
    case 0x7f:
    case 0xe7: return given == prefix::none ? 8 : vector_bytes;
    case 0x6e: return 4;
    case 0x7e: return given == prefix::repeat ? 8 : 4;
    case 0xd6: return 8;
    default: return 1;
  }
}

}  // namespace

std::size_t least_width_of(const std::uint8_t* code) {
  const auto in_vector_prefix = [](std::uint8_t byte) { return static_cast<prefix>(byte & 3); };
  if (code[0] == 0xc5) return of_vector_move(code[2], in_vector_prefix(code[1]), 16 << (code[1] >> 2 & 1));
  if (code[0] == 0xc4) {
    const bool is_first_map = (code[1] & 31) == 1;
    return is_first_map ? of_vector_move(code[3], in_vector_prefix(code[2]), 16 << (code[2] >> 2 & 1)) : 1;
  }
  if (code[0] == 0x62) {
    const bool is_whole = (code[1] & 7) == 1 && (code[3] & 7) == 0;
    return is_whole ? of_vector_move(code[4], in_vector_prefix(code[2]), 16 << (code[3] >> 5 & 3)) : 1;
  }

  const prefix given = code[0] == 0x66   ? prefix::operand_size
                       : code[0] == 0xf3 ? prefix::repeat
                       : code[0] == 0xf2 ? prefix::repeat_unequal
                                         : prefix::none;
  if (given != prefix::none) ++code;
  const bool is_wide = (code[0] & 0xf8) == 0x48;
  if ((code[0] & 0xf0) == 0x40) ++code;
  switch (code[0]) {
    case 0x0f: return code[1] == 0xb7 || code[1] == 0xbf ? 2 : of_vector_move(code[1], given, 16);
    case 0x89:
    case 0x8b:
    case 0xa5:
    case 0xab:
    case 0xc7: return is_wide ? 8 : given == prefix::operand_size ? 2 : 4;
    default: return 1;
  }
}

}  // namespace checker::host
