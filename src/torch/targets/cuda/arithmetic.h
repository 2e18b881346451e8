#pragma once

#include "plan/definition.h"

// Where CUDA's plain arithmetic gives other numbers than the CPU's.
namespace keel::cuda {

// Returns the argument that an operator of one result writes, or null if it makes its result.
const at::Tensor* destination_of(const ops::Rounded& call);

// A float that is too large for an integer type stops at the end of the range. On the CPU it is undefined.
ops::Rounding saturating_conversion();

// A quotient by a number on the host is a product with its reciprocal.
ops::Rounding product_with_reciprocal();

// A number that is added to a 16-bit tensor, or that scales the addend, keeps float32's precision.
ops::Rounding sum_with_wide_numbers();

// Values that `index_put_` adds to one place of a 16-bit tensor are rounded once.
ops::Rounding wide_sums_by_index();

// So are those of `index_add` in deterministic mode, where it calls `index_put_`.
ops::Rounding wide_sums_of_slices();

// A GPU's integer division never traps. Its result for a divisor of zero means nothing.
void divide_without_traps(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

// lcm divides by a greatest common divisor, which can come out as -1 for the least integer.
void lcm_without_traps(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

}  // namespace keel::cuda
