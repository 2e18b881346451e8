#pragma once

#include "plan/definition.h"

// Where a GPU's sums differ from the CPU's by more than their order in one kernel. Each is an operator's `rounds` part.
namespace keel::cuda {

// The factors are rounded to TF32's ten bits, with ties to even. Problems for which the libraries may not use tensor
// cores are left alone. `first` is the first factor's place among the arguments.
ops::Rounding product_in_tf32(size_t first);
ops::Rounding convolution_in_tf32();

// Atomic additions arrive in another order in each launch. The first is for an operator with indices and values to add,
// and the second for a backward pass that is linear in its first argument.
ops::Rounding atomics_by_index();
ops::Rounding atomics_of_gradient();

// Returns a copy, in which an expanded dimension stays expanded.
at::Tensor rounded_to_tf32(const at::Tensor& tensor);

}  // namespace keel::cuda
