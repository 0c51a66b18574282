#include "device/collectives/overlaps.hpp"

#include <algorithm>
#include <tuple>

#include "report/kinds.hpp"

namespace checker::device {
namespace {

struct buffer_use {
  machine::u64 start, end;
  bool writes;
  const exchange* call;
};

bool works_in_place(const exchange& call) {
  const machine::u64 own_part = call.terms.bytes() * call.among->rank;
  switch (call.terms.kind) {
    case exchange_kind::all_gather:
    case exchange_kind::gather: return call.input == call.output + own_part;
    case exchange_kind::reduce_scatter:
    case exchange_kind::scatter: return call.output == call.input + own_part;
    case exchange_kind::all_to_all: return false;
    default: return call.input == call.output;
  }
}

/// In the order of their addresses.
std::vector<buffer_use> uses_by(const std::vector<exchange>& calls) {
  std::vector<buffer_use> uses;
  for (const exchange& each : calls) {
    const exchange_sizes bytes = sizes_of(each);
    const buffer_use read{each.input, each.input + bytes.input, false, &each},
        write{each.output, each.output + bytes.output, true, &each};
    if (bytes.output != 0) uses.push_back(write);
    if (bytes.output == 0 || bytes.input == 0 || !works_in_place(each)) {
      uses.push_back(read);
    } else {
      uses.push_back({read.start, write.start, false, &each});
      uses.push_back({write.end, read.end, false, &each});
    }
  }
  std::erase_if(uses, [](const buffer_use& each) { return each.end <= each.start; });
  std::ranges::sort(uses, {},
                    [](const buffer_use& each) { return std::tuple(each.start, each.call, !each.writes); });
  return uses;
}

report::site site_of_use(const platform& p, const buffer_use& use) {
  const stream& on = *use.call->on;
  return site_of_call(name_of(use.call->terms.kind), use.writes ? "writes it" : "reads it",
                      {.device = p.engine.world.number_of(on.device()), .stream = on.number},
                      use.call->called_from);
}

}  // namespace

void report_overlaps(platform& p, const std::vector<exchange>& calls) {
  if (!p.engine.checks) return;
  // Of those so far, the ones that reach furthest.
  buffer_use any{}, write{};
  for (const buffer_use& each : uses_by(calls)) {
    if (const buffer_use& other = each.writes ? any : write; other.end > each.start) {
      return p.engine.record(
          {std::string(report::kind::data_race),
           "two buffers of one call or group of NCCL overlap, and NCCL uses them at the same time",
           {site_of_use(p, other), site_of_use(p, each)},
           "give the output its own memory, or use the offset that NCCL asks of a call in place"});
    }
    if (each.end > any.end) any = each;
    if (each.writes && each.end > write.end) write = each;
  }
}

}  // namespace checker::device
