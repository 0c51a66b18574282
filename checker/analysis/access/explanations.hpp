// Puts a pair of unordered accesses into words.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

const char* name_of(memory_scope scope);

/// For an asynchronous access: "wgmma", "copy".
const char* operation_name_of(const traits& how);

/// "writes", "starts a copy from here", "initialises an mbarrier".
std::string action_of(const traits& how);

/// "at offset 4 of the shared variable tile (512 bytes)"
std::string place_of(const block_state& b, u64 address);

void report_race(findings& out, const history& past, machine::world& where, const race& found,
                 const current_access& later);

void report_volatile_race(findings& out, const history& past, machine::world& where, const record& earlier,
                          const current_access& later, u64 address);

void report_stale_read(findings& out, const history& past, machine::world& where, const record& write,
                       const current_access& read, u64 address);

}  // namespace checker::analysis
