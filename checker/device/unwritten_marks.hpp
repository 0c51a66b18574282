// Where the host stands in for a kernel, unwritten values must get to the host and back. There each byte has a mark, which is 1 if the
// byte is unwritten. The marks lie as the bytes do.
#pragma once

#include "device/transfers.hpp"

namespace checker::device {

/// For device memory that has just been copied to the host. It returns whether any of it is unwritten, and sets those marks unless
/// `marks` is null.
bool find_unwritten(platform& p, const pitched& on_device, const box& size, std::uint8_t* marks);

/// For the host's bytes that are about to be copied to the device. Each word of the device whose bytes are all marked gets what
/// unwritten memory holds.
void plant_unwritten(const pitched& on_device, const box& size, std::byte* on_host,
                     const std::uint8_t* marks);

}  // namespace checker::device
