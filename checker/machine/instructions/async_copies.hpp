#pragma once

#include "machine/decoder.hpp"

namespace checker::machine {

/// st.async and red.async, once `async` has been taken.
action store_async(decoder& d);
action reduce_async(decoder& d);

}  // namespace checker::machine
