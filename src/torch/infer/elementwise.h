#pragma once

#include "plan/plan.h"

namespace keel::ops {

// Finds shapes by broadcasting, strides as TensorIterator does, and types by running the kernel on one element.
bool infer_elementwise(const Call& call, Plan& plan);

}  // namespace keel::ops
