#include "analysis/access/journal.hpp"

namespace checker::analysis {

void journal::begin(const cluster_state& of, const machine::address_space& memory) {
  memory_ = &memory;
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

void journal::add_consecutive(const current_access& now, u64 address, u32 bytes) {
  global_shadow::for_each_run(now, address, bytes, [&](const access_run& each) { append(each); });
  may_extend_ = false;
}

void journal::append(const access_run& accesses) {
  runs_.add(global_shadow::part_of(memory_->physical_of(accesses.address)),
            {accesses, static_cast<u32>(thread_states_.size() - 1)});
}

void journal::add_run(const current_access& now, u64 address, u32 bytes) {
  append({now.what, address, bytes, 0, now.keeps_value});
  may_extend_ = std::has_single_bit(now.what.lanes);
  last_address_ = address;
}

}  // namespace checker::analysis
