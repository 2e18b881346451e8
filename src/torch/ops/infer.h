#pragma once

#include "ops/plan.h"

namespace keel::ops {

// Makes a call's plan without waiting for its stream. It throws the errors of a shape function, and returns null
// where only a real run can tell the results, or the error.
std::unique_ptr<Plan> infer(const Call& call);

// For a call whose first run failed: its plan if the values were at fault, and null if the call itself was.
std::unique_ptr<Plan> infer_despite_values(const Call& call);

}  // namespace keel::ops
