// A kernel of cuda-tile has tensor maps for which the program passes nothing. Its cubin carries an x86-64 object file, with a
// function that the driver calls at each launch to make them from the other parameters. So do we.
#pragma once

#include <span>
#include <string_view>

#include "machine/code/program.hpp"

namespace checker::device {

/// `host_object` is the cubin's section .nv.host. Throws `refusal` if it is not of the form that tileiras 13.5 gives.
void fill_hidden_parameters(std::string_view host_object, const machine::program& kernel, int arch,
                            std::span<std::byte> parameters);

}  // namespace checker::device
