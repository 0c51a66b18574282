// The forms that PTX 9.2 to 9.5 added.
#include "../scenario.hpp"
#include "ptx_text.hpp"

using scenario::zeros;

namespace {

constexpr const char* await_bar =
    "{ again: mbarrier.try_wait.parity.shared.b64 p3, [bar], 0; @!p3 bra again; }\n";
constexpr const char* expect_16_bytes =
    "mbarrier.init.shared.b64 [bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;\n";

void run(const std::string& body, bool fixed, unsigned threads = 1, std::size_t bytes = 64) {
  ptx_text::run(__FILE__, body, zeros<char>(bytes), fixed, threads);
}

// clang-format off

// FINDING missing-proxy-fence: a bulk copy follows an ordinary access
// ADVICE run fence.proxy.async
SCENARIO(write_behind_fence_for_reads) {
  run(std::string(expect_16_bytes) +
      // SITE write_behind_fence_for_reads
      PTX_HERE "@fixed ld.shared.u32 r1, [tile]; @!fixed st.shared.u32 [tile], 1;\n"
      PTX_HERE "fence.proxy.async::generic.release.sync_restrict::shared::cluster::read.cluster;\n"
      // SITE write_behind_fence_for_reads
      PTX_HERE "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [tile], [memory], 16, [bar];\n" + await_bar, fixed);
}

// That fence does not cover what its thread has only heard of.
// FINDING missing-proxy-fence: a bulk copy follows an ordinary access
SCENARIO(other_thread_fences_the_reads) {
  run(std::string("mov.u32 r0, %tid.x; setp.eq.u32 p0, r0, 32;\n"
      // SITE other_thread_fences_the_reads
      PTX_HERE "@p0 ld.shared.u32 r1, [tile];\n"
      PTX_HERE "@fixed fence.proxy.async::generic.release.sync_restrict::shared::cluster::read.cluster;\n"
      "bar.sync 0; setp.ne.u32 p0, r0, 0; @p0 ret;\n"
      "fence.proxy.async::generic.release.sync_restrict::shared::cluster::read.cluster;\n") + expect_16_bytes +
      // SITE other_thread_fences_the_reads
      PTX_HERE "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [tile], [memory], 16, [bar];\n" + await_bar, fixed, 64);
}

// FINDING missing-proxy-fence: a bulk copy follows an ordinary access
SCENARIO(global_write_behind_fence_for_shared) {
  run(std::string(expect_16_bytes) +
      // SITE global_write_behind_fence_for_shared
      PTX_HERE "st.global.u32 [memory], 1;\n"
      PTX_HERE "fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster; @fixed fence.proxy.async.global;\n"
      // SITE global_write_behind_fence_for_shared
      PTX_HERE "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [tile], [memory], 16, [bar];\n" + await_bar, fixed);
}

constexpr const char* fill_tile = "st.shared.v4.u32 [tile], {1, 2, 3, 4}; fence.proxy.async;\n";

// FINDING missing-proxy-fence: the wait for the copy was restricted to the async proxy
// ADVICE run fence.proxy.async after the wait
SCENARIO(load_after_restricted_wait) {
  run(std::string(fill_tile) +
      // SITE load_after_restricted_wait
      PTX_HERE "cp.async.bulk.global.shared::cta.bulk_group [memory], [tile], 16;\n"
      PTX_HERE "cp.async.bulk.commit_group; cp.async.bulk.wait_group.sync_restrict::proxy::async 0; @fixed fence.proxy.async;\n"
      // SITE load_after_restricted_wait
      PTX_HERE "ld.global.u32 r1, [memory]; st.global.u32 [memory+32], r1;\n", fixed);
}

// FINDING missing-wait: the thread has not waited for its copy
SCENARIO(copy_after_restricted_wait_for_older_groups) {
  run(std::string(fill_tile) + expect_16_bytes +
      // SITE copy_after_restricted_wait_for_older_groups
      PTX_HERE "cp.async.bulk.global.shared::cta.bulk_group [memory], [tile], 16;\n"
      PTX_HERE "cp.async.bulk.commit_group; @fixed cp.async.bulk.commit_group; cp.async.bulk.wait_group.sync_restrict::proxy::async 1;\n"
      // SITE copy_after_restricted_wait_for_older_groups
      PTX_HERE "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [tile], [memory], 16, [bar];\n" + await_bar, fixed);
}

// FINDING data-race: the flag's write .* is relaxed
SCENARIO(flag_behind_two_way_alias_fence) {
  run("mov.u32 r0, %tid.x; setp.eq.u32 p0, r0, 32; @p0 bra reader; setp.ne.u32 p0, r0, 0; @p0 ret;\n"
      // SITE flag_behind_two_way_alias_fence
      PTX_HERE "st.global.u32 [memory+4], 1;\n"
      PTX_HERE "@fixed fence.proxy.alias.release.sys; @!fixed fence.proxy.alias; st.relaxed.sys.global.u32 [memory], 1; ret;\n"
      "reader: ld.relaxed.sys.global.u32 r1, [memory]; setp.eq.u32 p0, r1, 0; @p0 bra reader; fence.proxy.alias.acquire.sys;\n"
      // SITE flag_behind_two_way_alias_fence
      PTX_HERE "ld.global.u32 r1, [memory+4]; st.global.u32 [memory+8], r1;\n", fixed, 64);
}

// FINDING non-coherent-load: it is written while the load's kernel may run
// ADVICE use an ordinary load
SCENARIO(read_only_proxy_after_write) {
  // SITE read_only_proxy_after_write
  run(PTX_HERE "st.global.u32 [memory], 1;\n"
      // SITE read_only_proxy_after_write
      PTX_HERE "@fixed ld.global.u32 r1, [memory]; @!fixed ld.global.u32.proxy::readonly r1, [memory]; st.global.u32 [memory+4], r1;\n", fixed);
}

// FINDING out-of-bounds: a read of 1 bytes
// ADVICE check the index
SCENARIO(prefetch_promises_valid_address) {
  // SITE prefetch_promises_valid_address
  run(PTX_HERE "prefetch.global.L1::32B.valid_addr [memory+32]; @!fixed prefetch.global.L1::32B.valid_addr [memory+4096];\n", fixed);
}

// FINDING barrier-misuse: an mbarrier cannot count 512 arrivals
// ADVICE from 1 to 511
SCENARIO(count_too_large_for_layout_1) {
  // SITE count_too_large_for_layout_1
  run(PTX_HERE "selp.u32 r1, 511, 512, fixed; mbarrier.init.layout::v1.shared.b64 [bar], r1;\n", fixed);
}

// FINDING unwritten-shared: at offset 12 of the shared variable tile
// ADVICE write every element that is read
SCENARIO(ignored_bytes_used) {
  run(std::string(expect_16_bytes) +
      "selp.u32 r1, 0, 4, fixed; cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob [tile], [memory], 16, 3, r1, [bar];\n" + await_bar +
      // SITE ignored_bytes_used
      PTX_HERE "ld.shared.u32 r1, [tile+12]; st.global.u32 [memory+32], r1;\n", fixed);
}

// FINDING out-of-bounds: a read of 11 bytes at offset 0 of a device allocation of 10 bytes
SCENARIO(too_few_bytes_ignored) {
  run(std::string(expect_16_bytes) + "selp.u32 r1, 6, 5, fixed;\n"
      // SITE too_few_bytes_ignored
      PTX_HERE "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob [tile], [memory], 16, 0, r1, [bar];\n" + await_bar, fixed, 1, 10);
}

// clang-format on

}  // namespace
