#include "analysis/shadow/signals.hpp"

namespace checker::analysis {

view& signal::released_to(memory_scope scope, const actor& who) {
  return scope == memory_scope::system ? to_system_ : released_[{scope, unit_of(who, scope)}];
}

void signal::write(warp_threads& w, u64 address, const record& what, machine::ordering how, bool modifies,
                   const history& past) {
  if (!modifies) *this = {};
  last_write = what;
  last_release.reset();
  observers.clear();
  has_more_observers = false;
  const int lane = machine::first_lane(what.lanes);
  if (how.releases()) w.release_on(address, lane, how.scope);
  const by_scope<view>* own = w.released_on(address, lane);
  if (own == nullptr && !w.has_fenced()) return;

  actor& who = w.block.who;
  for (const memory_scope scope : all_scopes) {
    const bool releases_now = how.releases() && scope <= how.scope;
    view news = releases_now ? view{} : w.fenced(what.lanes, scope);
    if (releases_now || !news.order.empty()) last_release = scope;
    if (own != nullptr) news.join((*own)[scope]);
    if (news.order.empty()) break;
    who.has_published = who.has_published || scope != memory_scope::block;
    released_to(scope, who).join(news);
  }
  has_many_sources_ = has_many_sources_ || (source_ != nullptr && source_ != who.task);
  source_ = who.task;

  if (released_.size() < 2 * size_after_pruning_ + 16) return;
  std::erase_if(released_, [&](const auto& entry) {
    return entry.first.first <= memory_scope::cluster && past.actor_of(entry.first.second).finished;
  });
  size_after_pruning_ = released_.size();
}

clock signal::released_to_any() const {
  clock all = to_system_.order;
  for (const auto& [unit, released] : released_) all.join(released.order);
  return all;
}

void signal::read(warp_threads& w, int lane, machine::ordering how) const {
  if (source_ == nullptr) return;
  const actor& who = w.block.who;
  for (const memory_scope scope : all_scopes) {
    const auto found = released_.find({scope, unit_of(who, scope)});
    if (found == released_.end() && (scope != memory_scope::system || to_system_.order.empty())) continue;
    const view& news = scope == memory_scope::system ? to_system_ : found->second;
    if (how.acquires() && scope <= how.scope) {
      w.learn(machine::lane_bit(lane), news);
    } else {
      w.observe(machine::lane_bit(lane), scope, news);
    }
  }
}

}  // namespace checker::analysis
