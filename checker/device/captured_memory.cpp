#include "device/captured_memory.hpp"

#include <fmt/core.h>

#include "device/engine.hpp"
#include "report/kinds.hpp"

namespace checker::device {

captured_memory::captured_memory(engine& owner, machine::u64 address, bool is_written, std::string name,
                                 submitted_work sent)
    : engine_(owner),
      address_(address),
      is_written_(is_written),
      name_(std::move(name)),
      sent_(std::move(sent)) {
  if (machine::allocation* memory = owner.world.memory.find(address))
    allocation_ = memory->shared_from_this();
  if (allocation_ && allocation_->kind() != machine::memory_kind::registered) return;
  on_heap_.emplace(address);
  on_stack_.emplace(address);
}

const char* captured_memory::fate() const {
  if (on_heap_ && on_heap_->freed_at()) return "has been freed";
  if (on_stack_ && on_stack_->has_returned()) return "was a variable of a function that has returned";
  // While the graph keeps the allocation, no other can have its address, unless the program maps or registers it again.
  if (!allocation_ || engine_.world.memory.find(address_) != nullptr) return nullptr;
  return allocation_->kind() == machine::memory_kind::registered ? "has been unregistered" : "has been freed";
}

bool captured_memory::is_still_there() const {
  const char* gone = fate();
  if (gone == nullptr) return true;
  if (!engine_.checks) return false;
  const char* verb = is_written_ ? "writes" : "reads";
  report::finding use;
  use.kind = report::kind::use_after_free;
  use.summary = fmt::format("a graph's {} {} {} that {}", name_, verb,
                            allocation_ ? allocation_->description() : "pageable memory", gone);
  use.remedy =
      "a graph keeps the address and not the data, so keep that memory until its last launch has finished";
  if (const auto freed_at = on_heap_ ? on_heap_->freed_at() : std::nullopt)
    use.sites.push_back(site_of_host("frees it", *freed_at));
  use.sites.push_back(site_of_call(name_, fmt::format("{} it, as captured", verb), sent_, captured_at_));
  engine_.record(std::move(use));
  return false;
}

}  // namespace checker::device
