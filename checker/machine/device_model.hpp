// The limits of the simulated devices: those of a T4, an A100, an H100 and a B200, with fewer SMs.
#pragma once

#include <algorithm>

#include "machine/basics.hpp"

namespace checker::machine {

struct device_model {
  int arch = 90;
  int sms = 16;
  int devices = 1;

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
  static constexpr int max_cluster_size = 16;
  static constexpr u64 memory_bytes = u64{80} << 30;

  bool has_clusters() const { return arch >= 90; }
  bool has_multicast() const { return arch >= 90 && devices > 1; }
  /// Of the card that it stands for.
  int real_sms() const { return arch == 75 ? 40 : arch == 80 ? 108 : arch == 90 ? 132 : 148; }
  int warps_per_sm() const { return arch == 75 ? 32 : 64; }
  int max_blocks_per_sm() const { return arch == 75 ? 16 : 32; }
  int shared_per_sm() const { return (arch == 75 ? 64 : arch == 80 ? 164 : 228) << 10; }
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
