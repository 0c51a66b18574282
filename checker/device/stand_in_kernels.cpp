// Each rank has a pad of 32-bit signals, with a word for each channel and sender. A signal is put by changing its word from 0 to 1, and is taken by changing
// it back. Programs' own kernels use the same words in the same way. The timeouts are left out, since a wait that cannot end is a finding.
#include "device/stand_in_kernels.hpp"

#include <array>

#include <fmt/core.h>

namespace checker::device {
namespace {

constexpr std::string_view put_signal = R"(
  mad.wide.s32 %pad, %peer, 8, %pads;
  ld.u64 %pad, [%pad];
  mad.lo.s32 %word, %ranks, %channel, %rank;
  mad.wide.s32 %pad, %word, 4, %pad;
put:
  atom.release.sys.cas.b32 %word, [%pad], 0, 1;
  setp.ne.s32 %fails, %word, 0;
  @%fails bra put;
)";

constexpr std::string_view take_signal = R"(
  mad.wide.s32 %pad, %rank, 8, %pads;
  ld.u64 %pad, [%pad];
  mad.lo.s32 %word, %ranks, %channel, %peer;
  mad.wide.s32 %pad, %word, 4, %pad;
take:
  atom.acquire.sys.cas.b32 %word, [%pad], 1, 0;
  setp.ne.s32 %fails, %word, 1;
  @%fails bra take;
)";

constexpr std::string_view choose_peer_by_thread = R"(
  mov.u32 %peer, %tid.x;
  setp.eq.s32 %fails, %peer, %rank;
  setp.ge.or.s32 %fails, %peer, %ranks, %fails;
  @%fails ret;
)";

constexpr std::string_view keep_first_thread = R"(
  mov.u32 %word, %tid.x;
  setp.ne.s32 %fails, %word, 0;
  @%fails ret;
)";

/// Here `%pads` is the rank's own pad. One counter would do, but a slow rank could then acquire a fast one's next arrival, which would hide races.
constexpr std::string_view meet_by_multicast = R"(
  mad.lo.s32 %word, %ranks, %channel, %rank;
  mad.wide.s32 %all, %word, 4, %all;
put:
  multimem.ld_reduce.relaxed.sys.global.or.b32 %word, [%all];
  setp.ne.s32 %fails, %word, 0;
  @%fails bra put;
  multimem.st.release.sys.global.b32 [%all], 1;
  mov.u32 %peer, 0;
take:
  mad.lo.s32 %word, %ranks, %channel, %peer;
  mad.wide.s32 %pad, %word, 4, %pads;
  atom.acquire.sys.cas.b32 %word, [%pad], 1, 0;
  add.s32 %peer, %peer, %word;
  setp.lt.s32 %fails, %peer, %ranks;
  @%fails bra take;
)";

struct signal_kernel {
  std::string_view name;
  std::string_view mangled_parameters;
  /// The parameter after the first, if it has one more than the barrier.
  std::string_view extra_type, extra_name;
  std::array<std::string_view, 3> steps;
};

constexpr std::array<signal_kernel, 4> signal_kernels{{
    {"barrier_kernel", "PPjiiim", "", "", {choose_peer_by_thread, put_signal, take_signal}},
    {"multimem_barrier_kernel", "PjS1_iiim", "u64", "all", {meet_by_multicast}},
    {"put_signal_kernel", "PPjiiiim", "s32", "peer", {keep_first_thread, put_signal}},
    {"wait_signal_kernel", "PPjiiiim", "s32", "peer", {keep_first_thread, take_signal}},
}};

std::string ptx_of(const signal_kernel& kernel, std::string_view mangled_name, int arch) {
  const bool has_extra = !kernel.extra_name.empty();
  return fmt::format(
      R"(.version 8.8
.target sm_{}
.address_size 64
.visible .entry {}(.param .u64 pads, {} .param .s32 channel, .param .s32 rank, .param .s32 ranks, .param .u64 timeout) {{
  .reg .b64 %pads, %all, %pad;
  .reg .b32 %channel, %rank, %ranks, %peer, %word;
  .reg .pred %fails;
  ld.param.u64 %pads, [pads];
  ld.param.s32 %channel, [channel];
  ld.param.s32 %rank, [rank];
  ld.param.s32 %ranks, [ranks];
  {}{}{}{}
  ret;
}}
)",
      arch, mangled_name, has_extra ? fmt::format(".param .{} extra,", kernel.extra_type) : "",
      has_extra ? fmt::format("ld.param.{} %{}, [extra];", kernel.extra_type, kernel.extra_name) : "",
      kernel.steps[0], kernel.steps[1], kernel.steps[2]);
}

}  // namespace

std::optional<stand_in_kernel> stand_in_for(std::string_view mangled_name, int arch) {
  for (const signal_kernel& each : signal_kernels) {
    if (mangled_name == fmt::format("_ZN4c10d16symmetric_memory{}{}E{}", each.name.size(), each.name,
                                    each.mangled_parameters))
      return stand_in_kernel{fmt::format("c10d::symmetric_memory::{}", each.name),
                             ptx_of(each, mangled_name, arch)};
  }
  return std::nullopt;
}

}  // namespace checker::device
