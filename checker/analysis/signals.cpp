#include "analysis/signals.hpp"

namespace checker::analysis {

view& signal::released_to(memory_scope scope, const actor& who) {
  return scope == memory_scope::system ? to_system_ : released_[{scope, unit_of(who, scope)}];
}

void signal::write(warp_threads& w, const record& what, machine::ordering how, bool modifies,
                   const history& past) {
  const bool same_thread =
      last_write.actor == what.actor && last_write.warp == what.warp && last_write.lanes == what.lanes;
  actor& who = w.block.who;
  if (!same_thread) {
    follows_others_ = source_ != nullptr;
    own_news_.clear();
  }
  // A store ends the releases of other threads, but is still part of its own thread's.
  if (!modifies && (!same_thread || follows_others_)) {
    const std::vector<view> own = std::move(own_news_);
    *this = {};
    for (std::size_t i = 0; i < own.size(); ++i) released_to(all_scopes[i], who) = own[i];
    if (!own.empty()) source_ = who.task;
  }
  last_write = what;
  last_release.reset();
  if (!how.releases() && !w.has_fenced()) return;

  const view present = how.releases() ? w.release(what.lanes) : view{};
  for (const memory_scope scope : all_scopes) {
    const view news = how.releases() && scope <= how.scope ? present : w.fenced(what.lanes, scope);
    if (news.order.empty()) break;
    last_release = scope;
    who.has_published = who.has_published || scope != memory_scope::block;
    released_to(scope, who).join(news);
    if (!follows_others_) continue;
    const auto index = static_cast<std::size_t>(scope);
    own_news_.resize(std::max(own_news_.size(), index + 1));
    own_news_[index].join(news);
  }
  has_many_sources_ = has_many_sources_ || (source_ != nullptr && source_ != who.task);
  source_ = who.task;

  if (released_.size() < 2 * size_after_pruning_ + 16) return;
  std::erase_if(released_, [&](const auto& entry) {
    return entry.first.first <= memory_scope::cluster && past.actor_of(entry.first.second).finished;
  });
  size_after_pruning_ = released_.size();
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
