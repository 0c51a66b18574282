// Moves the bytes of an exchange out of a device's memory and into it, as work in a stream.
#pragma once

#include "device/collectives/team.hpp"
#include "device/platform.hpp"

namespace checker::device {

/// Throws `failure` unless one allocation holds the bytes.
void expect_buffer(platform& p, machine::u64 address, machine::u64 bytes, const char* which);

/// The second finds its payload filled by the time that it runs, or else empty, and then writes nothing.
memory_call read_payload(platform& p, const std::string& name, machine::u64 address, machine::u64 bytes,
                         std::shared_ptr<payload> to);
memory_call write_payload(platform& p, const std::string& name, machine::u64 address, machine::u64 bytes,
                          std::shared_ptr<payload> from);

/// Adds some of another's bytes at its end.
void append(payload& to, const payload& from, std::size_t offset, std::size_t bytes);

}  // namespace checker::device
