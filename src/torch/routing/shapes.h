#pragma once

#include "ops/values.h"

// The shapes of results that ATen can tell only by running. With them a kernel library serves even an operator's first
// call. Each knows only the usual case, and gives nothing for any other, which then has its first run on the CPU.
namespace keel::routing::shapes {

// One for each result; nothing for an undefined one. All are contiguous, and of the first argument's type.
using Shapes = std::vector<std::optional<c10::DimVector>>;
using Rule = Shapes (*)(ops::Values arguments);

// What every rule takes for granted: apart from indices, dense tensors in the plain order, of one floating-point type.
bool are_usual(ops::Values arguments);

Shapes convolution(ops::Values arguments);
Shapes convolution_backward(ops::Values arguments);
Shapes batch_norm(ops::Values arguments);
Shapes batch_norm_backward(ops::Values arguments);
Shapes layer_norm(ops::Values arguments);
Shapes layer_norm_backward(ops::Values arguments);
Shapes adaptive_pool(ops::Values arguments);
Shapes adaptive_pool_backward(ops::Values arguments);
Shapes embedding(ops::Values arguments);
Shapes embedding_backward(ops::Values arguments);

}  // namespace keel::routing::shapes
