#include "device/pageable_targets.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "device/engine.hpp"
#include "host/mappings.hpp"
#include "host/page_guard.hpp"
#include "report/kinds.hpp"

namespace checker::device {
namespace {

/// A target on a stack stays unwatched. Its function may return before it waits, and a thread cannot take a signal while
/// the top of its stack is closed.
bool can_be_closed(host::byte_span bytes) {
  return std::ranges::none_of(host::mappings_of(bytes),
                              [](const host::mapping& each) { return each.is_stack || each.is_executable; });
}

}  // namespace

pageable_targets::target::target(host::byte_span watched, operation_ptr by, host::call_stack at)
    : bytes(watched),
      copy(std::move(by)),
      called_from(std::move(at)),
      lifetime(watched.address, [watched] { host::page_guard::instance().unwatch(watched); }) {}

void pageable_targets::add(host::byte_span bytes, const operation_ptr& copy,
                           const host::call_stack& called_from) {
  remove(bytes);
  host::page_guard& guard = host::page_guard::instance();
  if (guard.watches(bytes) || !can_be_closed(bytes)) return;
  targets_.try_emplace(bytes.end(), bytes, copy, called_from);
  in_order_.push_back(bytes.end());
  guard.watch(bytes, true);
  guard.close(bytes);
}

const pageable_targets::target* pageable_targets::find(host::byte_span bytes) {
  auto found = targets_.upper_bound(bytes.address);
  while (found != targets_.end() && found->second.lifetime.freed_at()) found = targets_.erase(found);
  return found != targets_.end() && found->second.bytes.address < bytes.end() ? &found->second : nullptr;
}

void pageable_targets::remove(host::byte_span bytes) {
  while (const target* found = find(bytes)) {
    host::page_guard::instance().unwatch(found->bytes);
    targets_.erase(found->bytes.end());
  }
}

void pageable_targets::remove_those_waited_for() {
  for (; !in_order_.empty(); in_order_.pop_front()) {
    const host::byte_span last_byte{in_order_.front() - 1, 1};
    const target* found = find(last_byte);
    if (found != nullptr && !engine_.work.has_host_waited_for(*found->copy)) return;
    remove(last_byte);
  }
}

bool pageable_targets::on_access(host::byte_span bytes, bool writes, const host::call_stack& at) {
  const target* found = find(bytes);
  if (found == nullptr) return false;
  if (!engine_.work.has_host_waited_for(*found->copy)) {
    const char* verb = writes ? "writes" : "reads";
    report::finding race;
    race.kind = report::kind::host_race;
    race.summary = fmt::format(
        "the host {} pageable memory, which cudaMemcpyAsync writes, and which it has not waited for", verb);
    race.remedy = "wait for it first, with cudaStreamSynchronize or cudaEventSynchronize, or use cudaMemcpy";
    race.sites = {site_of_call("cudaMemcpyAsync", "writes it", found->copy->work, found->called_from),
                  site_of_host(std::string(verb) + " it", at)};
    engine_.record(std::move(race));
  }
  remove(bytes);
  return true;
}

}  // namespace checker::device
