// The limits of the simulated devices. Each stands for a real card, but has fewer SMs unless it is asked for more.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "machine/basics.hpp"

namespace checker::machine {

/// What differs from one card to the next.
struct card {
  int arch;
  std::string_view name;
  int sms;
  int warps_per_sm;
  int blocks_per_sm;
  int shared_kib_per_sm;
  /// For a kernel that allows more than the portable size. It is 1 if the card has no clusters.
  int largest_cluster;
  int l2_mib;
  int memory_gib;
  /// Several such cards can share multicast memory, through a switch.
  bool has_multicast;
};

// clang-format off
inline constexpr std::array<card, 8> cards{{
//   arch  name       SMs  warps blocks shared cluster  L2  memory multicast
    {  75, "T4",        40,   32,    16,    64,      1,   4,    16, false},
    {  80, "A100",     108,   64,    32,   164,      1,  40,    80, false},
    {  86, "A10",       72,   48,    16,   100,      1,   6,    24, false},
    {  89, "L4",        58,   48,    24,   100,      1,  48,    24, false},
    {  90, "H100",     132,   64,    32,   228,     16,  50,    80, true},
    { 100, "B200",     148,   64,    32,   228,     16, 126,   180, true},
    { 103, "B300",     148,   64,    32,   228,     16, 126,   270, true},
    { 120, "RTX 5090", 170,   48,    24,   100,      8,  96,    32, false}}};
// clang-format on

struct device_model {
  int arch = 90;
  int sms = 16;
  /// Those that the process sees, and the others of the run.
  int devices = 1;
  int hidden_devices = 0;

  static constexpr int max_threads_per_block = 1024;
  static constexpr extent max_block{{1024, 1024, 64}};
  static constexpr extent max_grid{{0x7fffffff, 65535, 65535}};
  static constexpr int default_shared_per_block = 48 << 10;
  static constexpr int registers_per_sm = 64 << 10;
  static constexpr int max_registers_per_thread = 255;
  /// With up to this many, registers never limit how many threads an SM holds.
  static constexpr int ample_registers_per_thread = 32;
  /// An SM has this many schedulers. Each has its own part of the registers, and takes every fourth warp of a block.
  static constexpr int partitions_per_sm = 4;
  static constexpr int portable_cluster_size = 8;
  /// On any card.
  static constexpr int max_cluster_size = 16;

  /// The command accepts only an `arch` that has a card.
  const card& real() const { return *std::ranges::find(cards, arch, &card::arch); }

  bool has_clusters() const { return real().largest_cluster > 1; }
  bool has_multicast() const { return real().has_multicast && devices + hidden_devices > 1; }
  u64 memory_bytes() const { return static_cast<u64>(real().memory_gib) << 30; }
  int real_sms() const { return real().sms; }
  int warps_per_sm() const { return real().warps_per_sm; }
  int max_blocks_per_sm() const { return real().blocks_per_sm; }
  int shared_per_sm() const { return real().shared_kib_per_sm << 10; }
  int reserved_shared_per_block() const { return arch == 75 ? 0 : 1024; }
  int max_shared_per_block() const { return shared_per_sm() - reserved_shared_per_block(); }

  /// How many warps an SM has registers for. A thread gets them in eights.
  static int warps_with(int registers_per_thread) {
    const auto per_warp =
        static_cast<int>(round_up(std::max(registers_per_thread, ample_registers_per_thread), 8)) * warp_size;
    return registers_per_sm / partitions_per_sm / per_warp * partitions_per_sm;
  }

  /// What one block takes of an SM.
  struct footprint {
    int warps;
    u64 shared;
    /// With its share of those that are left over.
    int registers;
  };

  footprint footprint_of(u64 threads, u64 shared_bytes, int registers_per_thread) const {
    const auto warps = static_cast<int>(round_up(threads, warp_size) / warp_size);
    return {warps, round_up(shared_bytes + reserved_shared_per_block(), arch == 75 ? 256 : 128),
            warps * (registers_per_sm / warps_with(registers_per_thread))};
  }

  int blocks_per_sm(footprint block) const {
    const u64 by_shared = shared_per_sm() / std::max<u64>(block.shared, 1);
    return std::min({max_blocks_per_sm(), warps_per_sm() / block.warps, static_cast<int>(by_shared),
                     registers_per_sm / block.registers});
  }
};

}  // namespace checker::machine
