#pragma once

#include "plan/plan.h"

// Plans from a structured operator's own shape function, whose errors they throw.
namespace keel::ops {

bool infer_structured(const Call& call, Plan& plan);
bool infer_structured_out(const Call& call, Plan& plan);

// Plans an assignment through indices, by the shape function of the matching read.
bool infer_put(const Call& call, Plan& plan);

}  // namespace keel::ops
