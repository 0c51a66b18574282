#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "device/errors.hpp"

namespace checker::api {

/// Objects that a program knows by a handle. No handle is used twice, so a stale one is always an error.
template <class Handle, class Object>
class handle_table {
 public:
  explicit handle_table(device::error for_unknown = device::error::invalid_value)
      : for_unknown_(for_unknown) {}

  Handle add(std::shared_ptr<Object> object) {
    const auto handle = std::bit_cast<Handle>(next_ += alignof(std::max_align_t));
    objects_[handle] = std::move(object);
    return handle;
  }

  const std::shared_ptr<Object>& at(Handle handle) const {
    const auto found = objects_.find(handle);
    device::require(found != objects_.end(), for_unknown_);
    return found->second;
  }

  std::size_t size() const { return objects_.size(); }

  void remove(Handle handle) { device::require(objects_.erase(handle) != 0, for_unknown_); }

 private:
  device::error for_unknown_;
  std::uintptr_t next_ = 0x1000;
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace checker::api
