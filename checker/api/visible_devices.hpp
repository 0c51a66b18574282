#pragma once

#include <string_view>
#include <vector>

namespace checker::api {

/// The numbers of the devices that a value of CUDA_VISIBLE_DEVICES names, out of `count`. As with a real driver, the list ends before its first invalid
/// entry, and is empty if it names a device twice.
std::vector<int> visible_devices(std::string_view list, int count);

}  // namespace checker::api
