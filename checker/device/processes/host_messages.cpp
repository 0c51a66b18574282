#include "device/processes/host_messages.hpp"

#include "device/fair_lock.hpp"
#include "host/system_hooks.hpp"

namespace checker::device {
namespace {

/// A host that has fallen further behind than this learns a little too much.
constexpr std::size_t most_kept_clocks = 256;

host_messages* only_messages = nullptr;

}  // namespace

host_messages::host_messages(common_state& common, member& own) : common_(common), own_(own) {
  only_messages = this;
  warpwise_system_hooks.on_message = [](host::message_step step) {
    // The checker's own locks and pipes order nothing of the program's.
    if (fair_lock::is_held_here()) return;
    step == host::message_step::sending ? only_messages->note_sending() : only_messages->note_received();
  };
}

void host_messages::stop_following() { warpwise_system_hooks.on_message = nullptr; }

void host_messages::note_received() {
  for (std::size_t i = 0; i < common_.member_count; ++i) heard_[i] = common_.members[i]->messages_sent.load();
  has_news_ = true;
}

void host_messages::learn(analysis::clock& host) {
  if (!has_news_.exchange(false)) return;
  for (std::size_t i = 0; i < common_.member_count; ++i) {
    const member& other = *common_.members[i];
    // The end of a process is its last message.
    const machine::u64 sent = other.is_alive ? heard_[i].load() : member::never;
    const auto unsent =
        std::ranges::partition_point(other.knowledge, [&](const auto& each) { return each.first < sent; });
    if (unsent != other.knowledge.begin()) host.join(std::prev(unsent)->second);
  }
}

void host_messages::learn_all(analysis::clock& host) const {
  for (const member* each : std::span(common_.members).first(common_.member_count)) {
    if (!each->knowledge.empty()) host.join(each->knowledge.back().second);
  }
}

// Each clock is kept with the number of messages that went before it.
void host_messages::keep(const analysis::clock& host) {
  auto& kept = own_.knowledge;
  if (!kept.empty() && kept.back().second == host) return;
  const machine::u64 sent = own_.messages_sent;
  if (!kept.empty() && kept.back().first == sent) kept.pop_back();
  kept.emplace_back(sent, host);
  if (kept.size() <= most_kept_clocks) return;
  kept.pop_front();
  kept.front().first = 0;
}

}  // namespace checker::device
