#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace keel::ops {

// The kernel of every operator that takes or makes a tensor that consists of dense ones: a sparse tensor, or a strided
// nested one. Such a tensor's shape is itself data, which no plan describes, so a call that computes waits for the
// stream and runs the CPU's kernel at once.
void run_compound(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, torch::jit::Stack* stack);

}  // namespace keel::ops
