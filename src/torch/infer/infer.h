#pragma once

#include "plan/plan.h"

// Works out the shapes, strides and types of a call's results, for its plan. It uses a shape function, a formula or a
// Meta kernel, or else a *rehearsal*: a run of the CPU's kernel on stand-in tensors.
//
// Ordering: it runs on the calling thread and reads no values on the device, so it never waits for a stream.
// Lifetime: the stand-ins are gone when it returns, and the plan holds none of the program's tensors.
// Failure: it throws only errors that are sure to be the call's. In doubt it makes no plan, and a real run decides.
namespace keel::ops {

// Returns null if only a real run can tell the call's results, or its error.
std::unique_ptr<Plan> infer(const Call& call);

}  // namespace keel::ops
