#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

namespace checker::machine {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

inline constexpr int warp_size = 32;
using lane_mask = u32;
inline constexpr lane_mask all_lanes = ~lane_mask{0};

template <class T>
using per_lane = std::array<T, warp_size>;

constexpr lane_mask lane_bit(int lane) { return lane_mask{1} << lane; }
constexpr bool has_lane(lane_mask lanes, int lane) { return (lanes >> lane & 1) != 0; }
constexpr int first_lane(lane_mask lanes) { return std::countr_zero(lanes); }

template <class Visit>
void for_each_lane(lane_mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

/// For hot code whose lanes are independent: a full warp takes a loop that the compiler can vectorise.
template <class Visit>
[[gnu::always_inline]] inline void for_lanes_in_parallel(lane_mask lanes, Visit visit) {
  if (lanes != all_lanes) return for_each_lane(lanes, visit);
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int lane = 0; lane < warp_size; ++lane) visit(lane);
}

constexpr u64 low_bits(int count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }
constexpr u64 round_up(u64 value, u64 multiple) { return (value + multiple - 1) / multiple * multiple; }

/// The low `bits` of a value, extended to 64.
constexpr u64 extend(u64 value, int bits, bool is_signed) {
  const u64 sign = is_signed ? u64{1} << (bits - 1) : 0;
  return ((value & low_bits(bits)) ^ sign) - sign;
}

/// A size or an index in three dimensions.
struct extent : std::array<u32, 3> {
  constexpr u64 volume() const { return u64{(*this)[0]} * (*this)[1] * (*this)[2]; }

  /// The index of the nth point, with x varying fastest.
  constexpr extent point(u64 n) const {
    const auto [x, y, z] = static_cast<const std::array<u32, 3>&>(*this);
    return {{static_cast<u32>(n % x), static_cast<u32>(n / x % y), static_cast<u32>(n / x / y)}};
  }
};

inline constexpr extent unit_extent{{1, 1, 1}};

/// SplitMix64. Ours and not the standard's distributions, so that a seed means the same on every system.
class random_stream {
 public:
  explicit constexpr random_stream(u64 seed) : state_(seed) {}

  constexpr u64 next() {
    u64 mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  constexpr u64 below(u64 end) { return next() % end; }

 private:
  u64 state_;
};

template <class Values>
void shuffle(Values& values, random_stream& random) {
  for (u64 i = values.size(); i > 1; --i) std::swap(values[i - 1], values[random.below(i)]);
}

}  // namespace checker::machine
