#include "analysis/rules/tensor_memory_order.hpp"

#include <fmt/core.h>

namespace checker::analysis {
namespace {

using work_kinds = machine::tensor_work_event::kinds;

/// A load or a store is the whole warp's, so any of its lanes will do.
bool knows_of(const clock& known, const record& what, strand which, u32 time) {
  return time != 0 && unknown_lanes(known, what.actor, which, what.warp, what.lanes, time) != what.lanes;
}

bool knows_it_got_to(const clock& known, const record& what, u32 time) {
  return knows_of(known, what, strand::accesses, time) || knows_of(known, what, strand::progress, time);
}

/// The pairs that the manual lists under "Pipelined tcgen05 Instructions".
bool is_pipelined(const tensor_access& first, const tensor_access& second) {
  if (second.kind == work_kinds::product)
    return first.kind != work_kinds::product || first.result == second.result;
  return (first.kind == work_kinds::shift && second.kind == work_kinds::copy_of_four_rows) ||
         (first.kind == work_kinds::product && second.kind == work_kinds::shift);
}

std::string_view name_of(const tensor_access& access) {
  switch (access.strand) {
    case strand::tensor_loads: return "tcgen05.ld";
    case strand::tensor_stores: return "tcgen05.st";
    case strand::accesses: return "tcgen05.dealloc";
    default:
      return access.kind == work_kinds::product ? "tcgen05.mma"
             : access.kind == work_kinds::shift ? "tcgen05.shift"
                                                : "tcgen05.cp";
  }
}

std::string action_of(const tensor_access& access) {
  if (access.strand == strand::accesses) return "frees it";
  return fmt::format("starts a {} that {} it", name_of(access), access.region.writes ? "writes" : "reads");
}

std::string how_to_wait_for(const tensor_access& access) {
  if (access.strand == strand::tensor_work)
    return "commit it to an mbarrier from the thread that started it, and wait for that phase first";
  return fmt::format("run tcgen05.wait::{} after it, and only then go on, or sync with the other warp",
                     access.strand == strand::tensor_loads ? "ld" : "st");
}

constexpr const char* add_tensor_fences =
    "run tcgen05.fence::before_thread_sync before the sync, unless that is a tcgen05.commit, and "
    "tcgen05.fence::after_thread_sync after it";

wording explain(tensor_order found, const tensor_access& earlier, const tensor_access& now) {
  wording text{"", how_to_wait_for(earlier), action_of(earlier), action_of(now)};
  std::string why;
  switch (found) {
    case tensor_order::over_without_fences:
      text.harmless_because =
          "the first is over, and a release and an acquire say so; CUTLASS relies on that too";
      [[fallthrough]];
    case tensor_order::lacks_fences:
      why = "the sync between them lacks a tcgen05.fence";
      text.remedy = add_tensor_fences;
      break;
    case tensor_order::unlisted_pair:
      why = "the first may not be over, and the manual does not list the two as pipelined";
      text.harmless_because = "the tensor core takes its work in order; CUTLASS relies on that too";
      break;
    case tensor_order::used_without_wait:
      why = "no tcgen05.wait::ld follows the load";
      text.harmless_because = "a value from the load has been stored by then, so the load is over";
      break;
    case tensor_order::lacks_wait: why = "this thread does not know that the first is complete"; break;
    default: why = "nothing orders the two"; text.remedy += "; then sync the two warps";
  }
  text.summary =
      fmt::format("a {} and a later {} meet in {} of tensor memory: {}", name_of(earlier), name_of(now),
                  machine::name_of_columns(std::max(earlier.region.column, now.region.column),
                                           std::min(earlier.region.end(), now.region.end())),
                  why);
  // A kernel that has no fences has one cause for all its notes.
  text.cause = found == tensor_order::over_without_fences
                   ? why
                   : fmt::format("{} {} {}", name_of(earlier), name_of(now), why);
  return text;
}

}  // namespace

tensor_order relate(const tensor_access& earlier, const tensor_access& now, const tensor_knowledge& its) {
  const record& what = earlier.what;
  const bool is_work = earlier.strand == strand::tensor_work;
  const bool is_same_warp = what.actor == now.what.actor && what.warp == now.what.warp;
  const bool has_both_fences = knows_of(its.after_fence, what, strand::tensor_fences, what.time);
  const bool is_queued = is_work && now.strand == strand::tensor_work &&
                         ((is_same_warp && what.lanes == now.what.lanes) || has_both_fences);
  if (is_queued && is_pipelined(earlier, now)) return tensor_order::ordered;

  if (knows_of(its.known, what, earlier.strand, what.time)) {
    // A dealloc is synchronous, and a commit is a fence of its own.
    const bool is_fenced =
        now.strand == strand::accesses || (is_same_warp && !is_work) ||
        (knows_of(its.after_fence, what, earlier.strand, what.time) && (is_work || has_both_fences));
    return is_fenced ? tensor_order::ordered : tensor_order::over_without_fences;
  }
  if (is_queued) return tensor_order::unlisted_pair;
  if (earlier.used_at != 0 && (is_same_warp || knows_it_got_to(its.known, what, earlier.used_at)))
    return tensor_order::used_without_wait;

  const clock seen = its.threads.known_or_observed();
  const bool has_started = is_same_warp || knows_it_got_to(seen, what, what.time);
  if (knows_of(seen, what, earlier.strand, what.time) || knows_it_got_to(seen, what, earlier.waited_at) ||
      (is_work && now.strand == strand::tensor_work && has_started && is_pipelined(earlier, now)))
    return tensor_order::lacks_fences;
  return has_started || is_work ? tensor_order::lacks_wait : tensor_order::unordered;
}

void report_tensor_order(findings& out, tensor_order found, const tensor_access& earlier,
                         const tensor_access& now) {
  const bool is_about_fences =
      found == tensor_order::over_without_fences || found == tensor_order::lacks_fences;
  out.add(
      is_about_fences                    ? report::kind::missing_tcgen05_fence
      : found == tensor_order::unordered ? report::kind::data_race
                                         : report::kind::missing_wait,
      earlier.what, now.what, [&] { return explain(found, earlier, now); },
      found < tensor_order::lacks_fences);
}

}  // namespace checker::analysis
