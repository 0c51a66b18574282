#include "device/collectives/exchange.hpp"

#include <fmt/core.h>

#include "device/collectives/overlaps.hpp"
#include "device/collectives/payloads.hpp"
#include "device/collectives/reduction.hpp"
#include "report/kinds.hpp"

namespace checker::device {
namespace {

using machine::u64;
using enum exchange_kind;

bool is_pairwise(exchange_kind kind) { return kind == send || kind == receive; }
bool has_root(exchange_kind kind) {
  return kind == reduce || kind == gather || kind == scatter || kind == broadcast;
}

/// Those that only move data care for nothing but its size.
bool agree(const exchange_terms& a, const exchange_terms& b) {
  return a.bytes() == b.bytes() &&
         (is_pairwise(a.kind) || (a.kind == b.kind && a.partner == b.partner && a.reduction == b.reduction &&
                                  (a.reduction == reduction::none || a.element == b.element)));
}

std::string action_of(const exchange_terms& terms) {
  const char* const type = terms.element.kind == ptx::type_kind::bf16 ? "bf"
                           : terms.element.is_float()                 ? "f"
                           : terms.element.is_signed()                ? "s"
                                                                      : "u";
  std::string text = fmt::format("is called with {} elements of {}{}", terms.count, type, terms.element.bits);
  if (terms.reduction != reduction::none)
    text += fmt::format(", for their {}", std::array{"sum", "product", "maximum", "minimum", "average",
                                                     "scaled sum"}[static_cast<int>(terms.reduction)]);
  return has_root(terms.kind) ? fmt::format("{}, with the root {}", text, terms.partner) : text;
}

/// One call, from its submission to its end.
class running_exchange {
 public:
  running_exchange(platform& p, const exchange& call)
      : platform_(p),
        call_(call),
        among_(*call.among),
        terms_(call_.terms),
        place_(terms_.kind == send      ? 0
               : terms_.kind == receive ? 1
                                        : among_.rank) {
    const std::pair ends = terms_.kind == send      ? std::pair(among_.rank, terms_.partner)
                           : terms_.kind == receive ? std::pair(terms_.partner, among_.rank)
                                                    : std::pair(-1, -1);
    // A rank may send to itself, so its sends and its receives are counted apart.
    const std::pair counted = terms_.kind == receive ? std::pair(terms_.partner, -1) : ends;
    key_ = {ends.first, ends.second, among_.exchanges_so_far[counted]++};
  }

  const std::shared_ptr<payload> data = std::make_shared<payload>();

  bool tell(const analysis::clock& known) {
    const machine::world& world = platform_.engine.world;
    const report::submission sent{world.number_of(call_.on->device()), call_.on->number, 0,
                                  world.process_name};
    meeting::part own{terms_, std::exchange(*data, {}), known, sent, host::portable_stack(call_.called_from)};
    std::map<int, meeting::part>& parts = among_.team->meetings[key_].parts;
    if (!parts.empty() && !agree(parts.begin()->second.terms, terms_))
      throw machine::fault(mismatch(parts.begin()->second, own));
    parts.emplace(place_, std::move(own));
    return true;
  }

  bool try_to_finish(analysis::clock& known) {
    if (among_.is_aborted) return true;
    meeting& all = among_.team->meetings[key_];
    const std::size_t expected = is_pairwise(terms_.kind) ? 2 : among_.team->size;
    if (all.parts.size() != expected) return false;
    if (sizes_of(call_).output != 0) take_output(all, known);
    if (++all.finished == expected) among_.team->meetings.erase(key_);
    return true;
  }

  std::string describe_wait() const {
    if (is_pairwise(terms_.kind))
      return fmt::format("waits for the {} of rank {}", name_of(terms_.kind == send ? receive : send),
                         terms_.partner);
    return fmt::format("is collective {} of its communicator, and waits for {}", std::get<2>(key_) + 1,
                       among_.absent_from(among_.team->meetings[key_].parts));
  }

 private:
  void take_output(meeting& all, analysis::clock& known) const {
    const u64 one = terms_.bytes();
    const bool takes_a_share =
        terms_.kind == reduce_scatter || terms_.kind == scatter || terms_.kind == all_to_all;
    const u64 offset = takes_a_share ? one * among_.rank : 0;
    for (const auto& [rank, each] : all.parts) {
      if (each.data.bytes.empty()) continue;
      known.join(each.known);
      if (terms_.reduction == reduction::none) append(*data, each.data, offset, one);
    }
    if (terms_.reduction == reduction::none) return;
    if (!all.reduced) all.reduced = reduce_parts(all);
    append(*data, *all.reduced, offset, one);
  }

  report::finding mismatch(const meeting::part& first, const meeting::part& second) const {
    report::finding found{
        std::string(report::kind::collective_mismatch),
        is_pairwise(terms_.kind)
            ? "a send and its receive have different sizes"
            : fmt::format("two ranks disagree on collective {} of their communicator", std::get<2>(key_) + 1),
        {},
        "make every rank call the same collectives in the same order, with the same sizes, types and roots",
        true};
    for (const meeting::part* each : {&first, &second}) {
      report::site& at = found.sites.emplace_back();
      static_cast<report::submission&>(at) = each->sent;
      at.instruction = name_of(each->terms.kind);
      at.action = action_of(each->terms);
      at.lines = host::lines_of(each->called_from);
    }
    return found;
  }

  platform& platform_;
  exchange call_;
  communicator& among_;
  const exchange_terms& terms_;
  int place_;
  std::tuple<int, int, u64> key_;
};

void submit_now(platform& p, const std::vector<exchange>& calls) {
  p.make_room();
  std::vector<std::shared_ptr<running_exchange>> started;
  for (const exchange& call : calls) {
    const auto& own = started.emplace_back(std::make_shared<running_exchange>(p, call));
    const int device = call.on->device();
    p.streams.submit(*call.on, {device}, call.among->last_operations);
    if (const u64 bytes = sizes_of(call).input; bytes != 0)
      p.streams.submit(*call.on,
                       {device, read_payload(p, name_of(call.terms.kind), call.input, bytes, own->data)});
    p.streams.submit(*call.on,
                     {device, peer_call{[own](analysis::clock& known) { return own->tell(known); }}});
  }
  for (const exchange& call : calls) call.among->last_operations.clear();
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const exchange& call = calls[i];
    const std::shared_ptr<running_exchange>& own = started[i];
    const int device = call.on->device();
    const std::string name = name_of(call.terms.kind);
    p.streams.submit(*call.on,
                     {device, peer_call{[own](analysis::clock& known) { return own->try_to_finish(known); },
                                        name, [own] { return own->describe_wait(); }, call.called_from}});
    if (const u64 bytes = sizes_of(call).output; bytes != 0)
      p.streams.submit(*call.on, {device, write_payload(p, name, call.output, bytes, own->data)});
    call.among->last_operations.push_back(call.on->last);
  }
}

}  // namespace

std::string name_of(exchange_kind kind) {
  return std::array{
      "ncclAllReduce", "ncclReduce",    "ncclReduceScatter", "ncclAllGather", "ncclGather",
      "ncclScatter",   "ncclBroadcast", "ncclAlltoAll",      "ncclSend",      "ncclRecv"}[static_cast<int>(
      kind)];
}

exchange_sizes sizes_of(const exchange& call) {
  const u64 one = call.terms.bytes(), all = one * call.among->team->size;
  const bool is_root = call.among->rank == call.terms.partner;
  switch (call.terms.kind) {
    case all_reduce: return {one, one};
    case reduce: return {one, is_root ? one : 0};
    case reduce_scatter: return {all, one};
    case all_gather: return {one, all};
    case gather: return {one, is_root ? all : 0};
    case scatter: return {is_root ? all : 0, one};
    case broadcast: return {is_root ? one : 0, is_root && call.input == call.output ? 0 : one};
    case all_to_all: return {all, all};
    case send: return {one, 0};
    default: return {0, one};
  }
}

void expect_valid(platform& p, const exchange& call) {
  const exchange_terms& terms = call.terms;
  require(terms.partner >= 0 && terms.partner < call.among->team->size, error::invalid_value,
          "its root or its peer is no rank");
  require(terms.count <= p.memory.capacity, error::invalid_value,
          "its count is larger than a device's memory");
  expect_buffer(p, call.input, sizes_of(call).input, "its input");
  expect_buffer(p, call.output, sizes_of(call).output, "its output");
}

void submit_group(platform& p, const std::vector<exchange>& calls) {
  report_overlaps(p, calls);
  std::vector<exchange> now;
  std::map<machine::u64, std::vector<exchange>> captured;
  for (const exchange& each : calls) {
    p.engine.note_unchecked(name_of(each.terms.kind));
    if (each.terms.count != 0) (each.on->capturing ? captured[each.on->id] : now).push_back(each);
  }
  submit_now(p, now);
  for (const auto& [id, of_stream] : captured) {
    const auto replay = [&p, calls = of_stream](const stream_ptr& place) {
      std::vector<exchange> again = calls;
      for (exchange& each : again) each.on = place;
      submit_now(p, again);
    };
    p.submit(*of_stream[0].on, {of_stream[0].on->device(), replayed_call{replay}});
  }
}

}  // namespace checker::device
