#include "device/streams.hpp"

#include <algorithm>
#include <utility>

namespace checker::device {
namespace {

constexpr std::size_t most_streams_ahead_of_junction = 16;

void record_node(stream& s, submitted_work work) {
  require(!s.capturing->spoiled, error::capture_invalidated);
  std::vector<graph::node>& nodes = s.capturing->recorded->nodes;
  nodes.push_back({std::move(work), s.last_node, std::exchange(s.awaited_nodes, {})});
  s.last_node = nodes.size() - 1;
}

/// Whether every node comes before one of those given.
bool is_joined(const graph& g, const std::set<std::size_t>& ends) {
  std::vector<bool> reached(g.nodes.size());
  for (const std::size_t each : ends) reached[each] = true;
  for (std::size_t i = g.nodes.size(); i-- > 0;) {
    const graph::node& node = g.nodes[i];
    if (!reached[i]) return false;
    if (node.previous) reached[*node.previous] = true;
    for (const std::size_t each : node.after) reached[each] = true;
  }
  return true;
}

}  // namespace

std::set<std::size_t> stream::frontier() const {
  std::set<std::size_t> nodes = awaited_nodes;
  if (last_node) nodes.insert(*last_node);
  return nodes;
}

stream_ptr stream_set::create(context& owner, bool is_blocking, int priority) {
  const stream_ptr fresh = std::make_shared<stream>();
  stream& s = *fresh;
  s.owner = &owner;
  s.is_blocking = is_blocking;
  s.priority = priority;
  s.id = next_id_++;
  // A context's first is its default one.
  if (owner.legacy_stream) s.number = ++numbered_;
  return fresh;
}

void stream_set::add_implicit_order(stream& s, std::vector<operation_ptr>& after) {
  if (s.owner->before_all_streams) after.push_back(s.owner->before_all_streams);
  if (!s.is_legacy()) {
    if (s.is_blocking) after.push_back(s.owner->legacy_stream->last);
    return;
  }
  for (const stream_ptr& each : capturing_) {
    if (each->owner == s.owner && each->is_blocking) forbid_capture(each->capturing, error::capture_implicit);
  }
  for (const stream_ptr& each : recent_[s.owner].ahead_of_legacy) after.push_back(each->last);
}

void stream_set::note_work(stream& s) {
  recent_work& recent = recent_[s.owner];
  if (!std::exchange(s.is_ahead_of_junction, true)) recent.ahead_of_junction.push_back(s.shared_from_this());
  if (s.is_legacy()) {
    for (const stream_ptr& each : std::exchange(recent.ahead_of_legacy, {})) each->is_ahead_of_legacy = false;
  } else if (s.is_blocking && !std::exchange(s.is_ahead_of_legacy, true)) {
    recent.ahead_of_legacy.push_back(s.shared_from_this());
  }
}

operation_ptr stream_set::submit(stream& s, submitted_work work, std::vector<operation_ptr> after) {
  work.stream = s.number;
  if (auto* call = std::get_if<memory_call>(&work.what); call != nullptr && !call->ranges.empty())
    call->called_from = host::capture_stack();
  if (s.capturing) {
    record_node(s, std::move(work));
    return nullptr;
  }
  add_implicit_order(s, after);
  note_work(s);
  return s.last = work_.submit(std::move(work), s.last, std::move(after));
}

std::vector<operation_ptr> stream_set::last_operations(const context& owner) {
  recent_work& recent = recent_[&owner];
  std::vector<operation_ptr> ends{owner.before_all_streams, recent.junction};
  for (const stream_ptr& each : recent.ahead_of_junction) ends.push_back(each->last);
  if (recent.ahead_of_junction.size() <= most_streams_ahead_of_junction) return ends;
  for (const stream_ptr& each : std::exchange(recent.ahead_of_junction, {}))
    each->is_ahead_of_junction = false;
  recent.junction = work_.submit({owner.device}, nullptr, std::move(ends));
  return {recent.junction};
}

operation_ptr stream_set::end_of(stream& s) {
  forbid_capture(s.capturing);
  if (!s.is_legacy()) return s.last;
  std::vector<operation_ptr> others;
  add_implicit_order(s, others);
  const bool has_news = std::ranges::any_of(
      others, [&](const operation_ptr& each) { return each && (!s.last || each->number > s.last->number); });
  return has_news ? submit(s, {s.device()}) : s.last;
}

void stream_set::record(event& e, stream& s) {
  require(e.device == s.device(), error::invalid_handle);
  e.captured_in = s.capturing;
  e.nodes = s.frontier();
  e.recorded = s.capturing ? nullptr : submit(s, {s.device()});
}

void stream_set::wait_for(const stream_ptr& s, const event& e) {
  if (!e.captured_in) {
    if (!e.recorded) return;
    forbid_capture(s->capturing, error::capture_isolation);
    submit(*s, {s->device()}, {e.recorded});
    return;
  }
  require(!e.captured_in->ended);
  if (s->is_legacy()) forbid_capture(e.captured_in, error::capture_implicit);
  if (s->capturing != e.captured_in) {
    forbid_capture(s->capturing, error::capture_merge);
    s->capturing = e.captured_in;
    s->capturing->streams.push_back(s);
    capturing_.push_back(s);
  }
  s->awaited_nodes.insert(e.nodes.begin(), e.nodes.end());
}

void stream_set::launch(graph_instance& instance, stream& s) {
  forbid_capture(s.capturing);
  const operation_ptr start = submit(s, {s.device()}, {instance.last});
  std::vector<operation_ptr> operations;
  for (const graph::node& node : instance.nodes.nodes) {
    std::vector<operation_ptr> after;
    after.reserve(node.after.size());
    for (const std::size_t each : node.after) after.push_back(operations[each]);
    const std::optional<std::size_t> earlier = node.previous;
    const operation_ptr previous = earlier ? operations[*earlier] : start;
    const auto* replayed = std::get_if<replayed_call>(&node.work.what);
    if (replayed == nullptr) {
      operations.push_back(work_.submit(node.work, previous, std::move(after)));
      continue;
    }
    const auto place = std::make_shared<stream>();
    place->owner = s.owner;
    place->is_blocking = false;
    place->number = node.work.stream;
    place->last = work_.submit({s.device()}, previous, std::move(after));
    replayed->submit(place);
    operations.push_back(place->last);
  }
  instance.last = submit(s, {s.device()}, std::move(operations));
  if (!instance.nodes.user_objects.empty())
    submit(s, {s.device(), memory_call{[held = instance.nodes.user_objects]() mutable { held.clear(); }}});
}

void stream_set::begin_capture(const stream_ptr& s, capture_mode mode) {
  require(!s->is_legacy(), error::capture_unsupported);
  require(!s->capturing, error::illegal_state);
  s->capturing = std::make_shared<capture>();
  s->capturing->streams = {s};
  s->capturing->id = next_id_++;
  s->capturing->mode = mode;
  capturing_.push_back(s);
}

std::shared_ptr<graph> stream_set::end_capture(stream& s) {
  const std::shared_ptr<capture> ending = s.capturing;
  require(ending != nullptr, error::illegal_state);
  require(ending->streams[0].get() == &s, error::capture_unmatched);
  const bool is_own = ending->mode == capture_mode::relaxed || ending->thread == std::this_thread::get_id();
  const bool joined = is_joined(*ending->recorded, s.frontier());
  ending->ended = true;
  for (const stream_ptr& each : std::exchange(ending->streams, {})) {
    each->capturing.reset();
    each->last_node.reset();
    each->awaited_nodes.clear();
  }
  std::erase_if(capturing_, [](const stream_ptr& each) { return !each->capturing; });
  require(is_own, error::capture_wrong_thread);
  require(!ending->spoiled, error::capture_invalidated);
  require(joined, error::capture_unjoined);
  return ending->recorded;
}

void stream_set::forbid_capture(const std::shared_ptr<capture>& under_way, error cause) {
  if (!under_way) return;
  under_way->spoiled = true;
  throw failure{cause};
}

void stream_set::forbid_strict_capture(capture_mode of_thread) const {
  for (const stream_ptr& each : capturing_) {
    const std::shared_ptr<capture>& under_way = each->capturing;
    if (under_way->mode == capture_mode::relaxed || of_thread == capture_mode::relaxed) continue;
    const bool both_global = under_way->mode == capture_mode::global && of_thread == capture_mode::global;
    if (both_global || under_way->thread == std::this_thread::get_id()) forbid_capture(under_way);
  }
}

bool stream_set::would_join_capture(const stream& s) const {
  return s.is_legacy() && std::ranges::any_of(capturing_, [&](const stream_ptr& each) {
           return each->owner == s.owner && each->is_blocking;
         });
}

void stream_set::forbid_any_capture(const context& owner) const {
  for (const stream_ptr& each : capturing_) {
    if (each->owner == &owner) forbid_capture(each->capturing);
  }
}

}  // namespace checker::device
