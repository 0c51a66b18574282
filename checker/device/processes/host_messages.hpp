// Orders the hosts of different processes. When a host has received a message, it knows all that any other host had waited for when it last sent one.
//
// Which channel a message took is not followed, since it may pass through processes that use no device, as with the store of torchrun.
#pragma once

#include "device/processes/common_state.hpp"

namespace checker::device {

/// There is one in a process.
class host_messages {
 public:
  /// From now on it follows the process's system calls.
  host_messages(common_state& common, member& own);
  static void stop_following();

  /// These two need no lock. A handle or an id that reaches another process is a message too, whichever way it went.
  void note_sending() { ++own_.messages_sent; }
  void note_received();

  bool has_news() const { return has_news_; }

  /// With the lock held. The first adds what the host has heard to what it knows, and the second keeps that for others to hear.
  void learn(analysis::clock& host);
  void keep(const analysis::clock& host);
  /// For a message that went by shared memory, and so has no sending that could be seen.
  void learn_all(analysis::clock& host) const;

 private:
  common_state& common_;
  member& own_;
  /// For each member, how many messages it had sent when this host last received one.
  std::array<std::atomic<machine::u64>, common_state::most_members> heard_{};
  std::atomic<bool> has_news_ = false;
};

}  // namespace checker::device
