// What a program's own pool allocator tells the checker, and how the host's work is held to its pieces.
#pragma once

#include "device/platform.hpp"

namespace checker::device {

/// These do nothing with --no-check. The first throws `refusal` for a piece that is not inside one allocation.
void add_piece(platform& p, machine::u64 address, machine::u64 bytes, std::string name, bool is_captured,
               bool keeps_contents);
void free_piece(platform& p, machine::u64 address);

/// For a kernel that is being launched, or captured, with these parameters.
machine::pool_view view_for(platform& p, const stream& on, const machine::program& kernel,
                            std::span<const std::byte> parameters);

/// For a call that is submitted at `time`, as `pool_pieces::now` counts it. Reports the call if it strays from a piece, and
/// makes it prepare the pieces that it uses.
void hold_to_pieces(platform& p, memory_call& call, machine::u64 time);

/// For the same call in a graph that is about to be replayed. Reports it if one of its pieces has been freed.
void hold_replay_to_pieces(platform& p, const memory_call& call);

}  // namespace checker::device
