#include "analysis/access/journal.hpp"

namespace checker::analysis {

void journal::begin(const cluster_state& of) {
  cluster_ = &of;
  thread_states_.clear();
  runs_.clear();
}

void journal::set_thread_state(const current_access& now) {
  may_extend_ = false;
  if (!thread_states_.empty()) {
    const thread_state& last = thread_states_.back();
    if (last.who == &now.who && last.known == now.known && last.own == *now.own) return;
  }
  thread_states_.push_back({&now.who, now.known, *now.own});
}

void journal::add_consecutive(const record& what, u64 address, u32 bytes) {
  global_shadow::for_each_run(what, address, bytes, [&](const access_run& each) { append(each); });
  may_extend_ = false;
}

void journal::append(const access_run& accesses) {
  runs_.add(global_shadow::part_of(accesses.address),
            {accesses, static_cast<u32>(thread_states_.size() - 1)});
}

void journal::add_run(const record& what, u64 address, u32 bytes) {
  append({what, address, bytes, 0});
  may_extend_ = std::has_single_bit(what.lanes);
  last_address_ = address;
}

}  // namespace checker::analysis
