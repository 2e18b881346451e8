#pragma once

#include "execute/cpu_kernel.h"
#include "plan/plan.h"

// Half-precision products are computed in float32 and rounded once, as a GPU's accumulators do. A result that is too
// large for its type still becomes infinite.
namespace keel::ops {

// Keeps one element along each of the first `dims` dimensions that is expanded, so that a conversion does not fill it.
at::Tensor unexpanded(at::Tensor tensor, int64_t dims);

// Returns false where the CPU's own kernel is as fast.
bool should_widen(const Plan& plan);

void call_widened(const CpuKernel& kernel, torch::jit::Stack& stack);

}  // namespace keel::ops
