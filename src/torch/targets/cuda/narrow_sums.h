#pragma once

#include "plan/definition.h"

// Sums that a GPU rounds to 16 bits after each step, where the CPU keeps a float. Such a sum stalls once its addends
// are below half of its last bit: a count stops at 256 in bfloat16, and at 2048 in float16.
namespace keel::cuda {

// These are for the scatters that add or take a mean.
bool adds_by_scatter(const c10::FunctionSchema& schema, ops::Values arguments);
bool adds_in_16_bits(const c10::FunctionSchema& schema, ops::Values arguments);
void add_by_index_in_16_bits(const ops::Rounded& call);

// The additions come in the GPU's order. A tensor that is one running sum is left alone, since CUB's order varies.
ops::Rounding running_sum_in_16_bits();

}  // namespace keel::cuda
