#pragma once

#include "core/run_now.h"
#include "launch/launch.h"

namespace keel::ops {

// Runs a call that can have no plan. It waits for its stream, runs its kernel on the calling thread, and moves the
// results to the device. `label` is the operator's unless it has a name.
void run_immediately(const Call& call, Immediate::Wait wait, Results& results, Label label = {});

}  // namespace keel::ops
