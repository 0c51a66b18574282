// One process's place among those that share the devices: the common heap and its lock, and which of the others are still alive.
#pragma once

#include "device/processes/common_state.hpp"
#include "report/run_folder.hpp"

namespace checker::device {

class membership {
 public:
  /// It returns with the common lock held. Throws `refusal`.
  membership(const report::run_folder& folder, const report::settings& chosen);
  membership(const membership&) = delete;
  membership& operator=(const membership&) = delete;

  common_state& common() const { return *common_; }
  member& own() const { return *own_; }

  /// It ends the process if another has died in its turn.
  void lock();
  void unlock() { pthread_mutex_unlock(&common_->lock); }

  void set_identity(std::string name, int place);

  /// Those that have ended since anybody last asked. It looks only now and then.
  std::vector<member*> take_the_dead();

  /// For the child of a fork, which is no member.
  void leave_to_parent() const;

 private:
  void enter_heap(const report::settings& chosen);
  void add_own_member();
  /// Each member holds a lock on the byte of the file that has its number, which the system takes away when it dies. 0 bytes stands for all the rest.
  bool is_locked_by_another(off_t first, off_t bytes) const;

  const report::run_folder& folder_;
  int file_;
  common_state* common_ = nullptr;
  member* own_ = nullptr;
};

}  // namespace checker::device
