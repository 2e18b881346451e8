#pragma once

#include "plan/plan.h"

namespace keel::ops {

// Runs an operator's Meta kernel, most of which are Python, and leaves its results on the stack. Returns false if it
// has none, or if that refuses. `for_cpu` tells it that its tensors stand for the CPU's.
using MetaRunner = bool (*)(const c10::OperatorHandle& handle, torch::jit::Stack& stack, bool for_cpu);
void set_meta_runner(MetaRunner runner);

// Takes CPU tensors, and returns nothing if the kernel fails. A result that is an argument has that one's new shape.
std::optional<torch::jit::Stack> results_by_meta(const c10::OperatorHandle& handle, Values arguments);

bool infer_by_meta(const Call& call, Plan& plan);

}  // namespace keel::ops
