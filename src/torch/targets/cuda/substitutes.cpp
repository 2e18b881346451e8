#include "targets/cuda/substitutes.h"

#include <ATen/native/Resize.h>
#include <numeric>

#include "execute/cpu_kernel.h"

namespace keel::cuda {
namespace {

// Returns the type that a wide result would have had, had its operands not been widened.
ScalarType narrower(ScalarType result, Values arguments) {
  std::optional<ScalarType> narrow;
  bool has_wide_operand = false;
  ops::for_each_tensor(arguments, [&](const Tensor& tensor) {
    if (const ScalarType type = tensor.scalar_type(); wider(type) != type) {
      narrow = c10::toRealValueType(type);
    } else {
      has_wide_operand |= (tensor.is_floating_point() || tensor.is_complex()) && tensor.dim() > 0;
    }
  });
  if (!narrow || has_wide_operand || c10::toRealValueType(result) != c10::kFloat) {
    return result;
  }
  return c10::isComplexType(result) ? c10::toComplexType(*narrow) : *narrow;
}

}  // namespace

c10::DimVector dims_between(int64_t first, int64_t end) {
  c10::DimVector dims(end - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Tensor times_weight(const Tensor& values, const OptionalTensor& weight) {
  return is_given(weight) ? values * value_of(weight) : values;
}

void call_converted(const c10::OperatorHandle& handle, torch::jit::Stack& stack,
                    c10::function_ref<ScalarType(ScalarType)> to_cpu,
                    c10::function_ref<ScalarType(ScalarType, Values)> from_cpu) {
  const c10::FunctionSchema& schema = handle.schema();
  const torch::jit::Stack arguments = torch::jit::pop(stack, schema.arguments().size());
  torch::jit::Stack converted =
      ops::map_all_tensors(arguments, [&](const Tensor& tensor) { return tensor.to(to_cpu(tensor.scalar_type())); });
  if (const auto dtype = schema.argumentIndexWithName("dtype"); dtype && !converted[*dtype].isNone()) {
    converted[*dtype] = to_cpu(converted[*dtype].toScalarType());
  }
  torch::jit::Stack results = converted;
  (ops::CpuKernel(handle))(results);
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (arguments[index].isTensor() && schema.is_mutable({c10::SchemaArgType::input, index})) {
      const Tensor& written = converted[index].toTensor();
      at::native::resize_output(arguments[index].toTensor(), written.sizes());
      arguments[index].toTensor().copy_(written);
    }
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const int parameter = ops::returned_parameter(schema, schema.returns()[index]);
    stack.push_back(parameter >= 0 ? arguments[parameter] : ops::map_tensors(results[index], [&](const Tensor& result) {
      return result.to(from_cpu(result.scalar_type(), arguments));
    }));
  }
}

void in_wider_type(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const auto dtype = handle.schema().argumentIndexWithName("dtype");
  const auto asked = dtype ? (*stack)[*dtype].toOptional<ScalarType>() : std::nullopt;
  call_converted(handle, *stack, wider, [&](ScalarType result, Values arguments) {
    return asked && wider(*asked) == result ? *asked : narrower(result, arguments);
  });
}

void count_as_doubles(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  call_converted(
      handle, *stack, [](ScalarType) { return c10::kDouble; },
      [](ScalarType, Values arguments) { return arguments[0].toTensor().scalar_type(); });
}

bool takes_integers(Values arguments) {
  return ops::is_defined_tensor(arguments[0]) && c10::isIntegralType(arguments[0].toTensor().scalar_type(), false);
}

}  // namespace keel::cuda
