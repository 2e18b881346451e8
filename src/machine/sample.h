#pragma once

#include "machine/frame.h"

namespace keel::machine {

// This follows the addresses of a few programs at each end of the grid, and writes nothing. It computes only what
// steers a program. An access that depends on an unknown value is passed over, and a branch that does ends its program.
void run_sample(Execution& execution);

}  // namespace keel::machine
