#pragma once

#include "core/target.h"

namespace keel::targets {

// The device `keel` has the CPU's operators and numbers, and refuses only what no accelerator could do.
inline Target keel_device() { return {}; }

}  // namespace keel::targets
