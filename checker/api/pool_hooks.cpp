// What <warpwise/host/checked_pool.cuh> calls. These names and their arguments are a released interface.
#include "api/entry.hpp"
#include "device/pool_allocators.hpp"

namespace checker::api {
namespace {

std::size_t gap_bytes() { return process::instance().settings.check ? machine::pool_gap_bytes : 0; }

void allocated(const void* start, std::size_t bytes, CUstream on, const char* name, int keeps_contents) {
  run_aside([&](process& p) {
    // A default stream cannot be captured, and a failed device must not make the piece go unrecorded.
    const bool is_default = on == nullptr || on == CU_STREAM_LEGACY;
    const bool is_captured =
        !is_default && (on == CU_STREAM_PER_THREAD ? p.stream_of(on) : p.stream_handles.at(on))->capturing;
    device::add_piece(p, std::bit_cast<machine::u64>(start), bytes, name != nullptr ? name : "a piece",
                      is_captured, keeps_contents != 0);
  });
}

void freed(const void* start) {
  run_aside([&](process& p) { device::free_piece(p, std::bit_cast<machine::u64>(start)); });
}

}  // namespace

EXPORT("warpwise_pool_gap_bytes", gap_bytes)
EXPORT("warpwise_pool_allocated", allocated)
EXPORT("warpwise_pool_freed", freed)

}  // namespace checker::api
