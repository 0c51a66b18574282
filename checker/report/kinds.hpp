// The kinds of finding after which a run can go on. A finding that ends the run is never ignored or suppressed.
#pragma once

#include <array>
#include <string_view>

namespace checker::report::kind {

inline constexpr std::string_view data_race = "data-race";
inline constexpr std::string_view volatile_race = "volatile-race";
inline constexpr std::string_view stale_read = "stale-read";
inline constexpr std::string_view lock_race = "lock-race";
inline constexpr std::string_view host_race = "host-race";
inline constexpr std::string_view use_after_free = "use-after-free";
inline constexpr std::string_view missing_wait = "missing-wait";
inline constexpr std::string_view missing_proxy_fence = "missing-proxy-fence";
inline constexpr std::string_view missing_wgmma_fence = "missing-wgmma-fence";
inline constexpr std::string_view missing_tcgen05_fence = "missing-tcgen05-fence";
inline constexpr std::string_view copy_in_flight = "copy-in-flight";
inline constexpr std::string_view absent_block = "absent-block";
inline constexpr std::string_view non_coherent_load = "non-coherent-load";
inline constexpr std::string_view unwritten_shared = "unwritten-shared";
inline constexpr std::string_view unwritten_global = "unwritten-global";
inline constexpr std::string_view unwritten_tensor_memory = "unwritten-tensor-memory";
inline constexpr std::string_view absent_lane = "absent-lane";
inline constexpr std::string_view barrier_misuse = "barrier-misuse";
inline constexpr std::string_view warp_misuse = "warp-misuse";
inline constexpr std::string_view tensor_memory_misuse = "tensor-memory-misuse";
inline constexpr std::string_view launch_control_misuse = "launch-control-misuse";
inline constexpr std::string_view out_of_bounds = "out-of-bounds";
inline constexpr std::string_view collective_mismatch = "collective-mismatch";
inline constexpr std::string_view trap = "trap";
inline constexpr std::string_view failed_launch = "failed-launch";

inline constexpr std::array all{data_race,
                                volatile_race,
                                stale_read,
                                lock_race,
                                host_race,
                                use_after_free,
                                unwritten_global,
                                missing_wait,
                                missing_proxy_fence,
                                missing_wgmma_fence,
                                copy_in_flight,
                                absent_block,
                                non_coherent_load,
                                unwritten_shared,
                                absent_lane,
                                barrier_misuse,
                                warp_misuse,
                                trap,
                                failed_launch,
                                out_of_bounds,
                                missing_tcgen05_fence,
                                unwritten_tensor_memory,
                                tensor_memory_misuse,
                                launch_control_misuse,
                                collective_mismatch};

}  // namespace checker::report::kind
