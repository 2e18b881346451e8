#pragma once

#include "plan/call.h"

// Which element types a kernel takes and gives.
namespace keel::ops {

// Runs the kernel on at most one element of each tensor, and returns nothing if it threw. The operator must check its
// operands' shapes, as structured and elementwise ones do.
std::optional<torch::jit::Stack> run_on_one_element(const Call& call);

// Returns false unless it is known, or can be found out cheaply, that the kernel takes the call's types.
bool has_accepted_types(const Call& call);
void remember_accepted_types(const Call& call);

}  // namespace keel::ops
