// How a simulated device is named, alike in every interface.
#pragma once

#include <string>

#include <cuda.h>
#include <fmt/core.h>

#include "machine/device_model.hpp"

namespace checker::api {

inline std::string name_of_device(const machine::device_model& model) {
  return fmt::format("Simulated sm_{} ({})", model.arch, model.real().name);
}
inline CUuuid uuid_of(int device) { return {{static_cast<char>(device + 1)}}; }
inline std::string uuid_text_of(int device) {
  std::string text = "GPU";
  int place = 0;
  for (const char each : uuid_of(device).bytes) {
    const bool starts_group = place == 0 || (place >= 4 && place <= 10 && place % 2 == 0);
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(each));
    ++place;
  }
  return text;
}
inline int bus_of(int device) { return device + 1; }
inline std::string bus_id_of(int device) { return fmt::format("0000:{:02X}:00.0", bus_of(device)); }

}  // namespace checker::api
