#pragma once

#include "plan/call.h"

// The caller's side of an operator: the generic kernel, which plans a call and submits it as a command, and graphs.
//
// Ordering: a launch returns once it is queued. Only a call without a plan waits for its stream, and runs on its
// caller. Lifetime: queued work does not keep its tensors alive. As on hardware, stream order alone protects their
// memory. Failure: all results are allocated before any tensor changes, so running out of memory changes nothing. An
// error that depends on values is raised by the next wait.
namespace keel::ops {

// None stands for a result that is one of the arguments.
using Results = c10::SmallVector<c10::IValue, 4>;

// Launches on the current stream of the operands' device.
Results launch(const Operator& op, std::span<c10::IValue> arguments);

// Launches an operator that only writes to its arguments, on the call's own stream.
void launch_in_place(const Call& call);

}  // namespace keel::ops
