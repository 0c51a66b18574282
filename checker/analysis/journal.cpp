#include "analysis/journal.hpp"

namespace checker::analysis {

void journal::begin(const cluster_state& of) {
  cluster_ = &of;
  standpoints_.clear();
  runs_.clear();
}

void journal::set_standpoint(const current_access& now) {
  may_extend_ = false;
  if (!standpoints_.empty()) {
    const standpoint& last = standpoints_.back();
    if (last.who == &now.who && last.known == now.known && last.own == *now.own) return;
  }
  standpoints_.push_back({&now.who, now.known, *now.own});
}

void journal::add_run(const record& what, u64 address, u32 bytes) {
  runs_.add(global_shadow::part_of(address),
            {what, address, bytes, 0, static_cast<u32>(standpoints_.size() - 1)});
  may_extend_ = std::has_single_bit(what.lanes);
  last_address_ = address;
}

}  // namespace checker::analysis
