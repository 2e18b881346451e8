#pragma once

#include "plan/values.h"

// The results' shapes for the commonest operators that have no shape function, whose Meta kernels take milliseconds and
// import much of PyTorch's compiler. Each knows only the usual case, and gives nothing for any other.
namespace keel::ops::formulas {

using c10::DimVector;

// There is one for each result, and nothing for an undefined one. All are contiguous, and of the first argument's type.
using Shapes = std::vector<std::optional<c10::DimVector>>;
using Formula = Shapes (*)(Values arguments);

// Checks what every formula assumes: apart from indices, the tensors have elements, the plain order and one
// floating-point type.
bool are_usual(Values arguments);

// Returns whether each tensor is absent, or has this shape and a floating-point type.
bool have_shape(Values tensors, const DimVector& shape);

Shapes masked(Shapes shapes, const c10::IValue& mask);

inline DimVector shape_of(const c10::IValue& tensor) { return DimVector(tensor.toTensor().sizes()); }

inline bool are_indices(const c10::IValue& tensor) { return tensor.toTensor().scalar_type() == c10::kLong; }

}  // namespace keel::ops::formulas
