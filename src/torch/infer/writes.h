#pragma once

#include "plan/plan.h"

// What the ways to a plan share about the tensors that a call writes.
namespace keel::ops {

// False if they overlap themselves or other operands in a way that a kernel may refuse.
bool may_write(const Call& call);

// True if the written operand has the result's shape, or is an empty `out` that can be given it without a warning.
bool fit(const Call& call, Plan& plan, size_t operand, c10::IntArrayRef sizes, c10::IntArrayRef strides);

}  // namespace keel::ops
