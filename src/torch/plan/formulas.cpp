#include "plan/formulas.h"

namespace keel::ops::formulas {

bool have_shape(Values tensors, const DimVector& shape) {
  return std::ranges::all_of(tensors, [&](const c10::IValue& tensor) {
    return !is_defined_tensor(tensor) || (shape_of(tensor) == shape && tensor.toTensor().is_floating_point());
  });
}

Shapes masked(Shapes shapes, const c10::IValue& mask) {
  for (size_t index = 0; index < shapes.size(); ++index) {
    if (!mask.toListRef()[index].toBool()) {
      shapes[index].reset();
    }
  }
  return shapes;
}

bool are_usual(Values arguments) {
  const c10::ScalarType type = arguments[0].toTensor().scalar_type();
  bool usual = type == c10::kFloat || type == c10::kDouble || type == c10::kHalf || type == c10::kBFloat16;
  for_each_tensor(arguments, [&](const at::Tensor& tensor) {
    usual &= tensor.numel() != 0;
    usual &= tensor.scalar_type() == c10::kLong || (tensor.scalar_type() == type && tensor.is_contiguous() &&
                                                    tensor.suggest_memory_format() == at::MemoryFormat::Contiguous);
  });
  return usual;
}

}  // namespace keel::ops::formulas
