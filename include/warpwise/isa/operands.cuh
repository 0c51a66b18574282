// The types that the instructions of every target take.
#pragma once

#include <warpwise/core/traits.cuh>

namespace warpwise::isa {

/// For sm_100 and later the compiler passes eight bytes as one integer, and before as two. Given the other
/// form, it rebuilds the value byte by byte.
template <int Bytes>
using register_of = detail::unsigned_of_size<(Bytes == 8 && target::sm >= 100 ? 8 : 4)>;

/// The operand of one access, of 1, 2, 4, 8, 16 or 32 bytes. It may overlay memory of any type.
template <int Bytes>
struct __attribute__((may_alias, aligned(Bytes))) word {
  using part = detail::conditional<(Bytes < 4), detail::unsigned_of_size<Bytes>, register_of<Bytes>>;
  static constexpr int part_count = Bytes / static_cast<int>(sizeof(part));
  part parts[part_count];
};

/// With MaySkip, a copy does nothing unless `enabled`. With MayZero, it writes zeros unless it `reads`.
template <bool MaySkip, bool MayZero>
struct copy_condition {
  bool enabled = true;
  bool reads = true;
};

enum class ordered_access { load, store, exchange, compare_exchange };

inline constexpr int barriers_per_block = 16;
inline constexpr int dynamic_shared_alignment = 128;
inline constexpr int tile_alignment = 1024;

}  // namespace warpwise::isa
