#pragma once

#include "plan/plan.h"

// Helpers that all the ways of making a plan use for the tensors that a call writes.
namespace keel::ops {

// Returns false if the written tensors overlap themselves or other operands in a way that a kernel may refuse.
bool may_write(const Call& call);

// Returns whether the written operand has the result's shape, or is an empty `out` that takes it without a warning.
bool fit(const Call& call, Plan& plan, size_t operand, c10::IntArrayRef sizes, c10::IntArrayRef strides);

}  // namespace keel::ops
