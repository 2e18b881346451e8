#pragma once

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/ones.h>

#include "execute/cpu_kernel.h"
#include "plan/operator.h"

// What the substitutes for CUDA's kernels share. They run on a worker, on CPU tensors.
namespace keel::cuda {

using at::Tensor;
using c10::ScalarType;
using ops::is_given;
using ops::Values;
using OptionalTensor = std::optional<Tensor>;

// Converts a tensor to the type that a GPU's accumulators have.
inline Tensor widened(const Tensor& tensor) { return tensor.to(at::toOpMathType(tensor.scalar_type())); }

c10::DimVector dims_between(int64_t first, int64_t end);

Tensor times_weight(const Tensor& values, const OptionalTensor& weight);

// Calls the CPU's kernel on converted tensors, and gives what it wrote back to the originals.
void call_converted(const c10::OperatorHandle& handle, torch::jit::Stack& stack,
                    c10::function_ref<ScalarType(ScalarType)> to_cpu,
                    c10::function_ref<ScalarType(ScalarType, Values)> from_cpu);

void in_wider_type(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

void count_as_doubles(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

bool takes_integers(Values arguments);

template <size_t input>
bool has_half_input(ops::Values arguments) {
  return at::isReducedFloatingType(arguments[input].toTensor().scalar_type());
}

// CUDA keeps a norm's statistics in float32. So does the CPU, if the parameters are float32.
template <size_t input, bool is_backward>
void normalize_in_float(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = handle.schema();
  const torch::jit::Stack given = *stack;
  const auto position = [&](const char* name) { return schema.argumentIndexWithName(name); };
  const auto is_there = [&](std::optional<int> index) { return index && ops::is_defined_tensor(given[*index]); };
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    if (const auto index = position(name); is_there(index)) {
      (*stack)[index.value()] = widened(given[index.value()].toTensor());
    }
  }
  const int weight = position("weight").value();
  if (const auto shape = position("normalized_shape"); !is_there(weight)) {
    (*stack)[weight] =
        at::ones(shape ? given[*shape].toDimVector() : c10::DimVector{given[input].toTensor().size(1)}, c10::kFloat);
  }
  const torch::jit::Stack converted = *stack;
  (ops::CpuKernel(handle))(*stack);

  const bool trains = position("training") && given[position("training").value()].toBool();
  for (const char* name : {"running_mean", "running_var"}) {
    if (const auto index = position(name); trains && is_there(index)) {
      given[index.value()].toTensor().copy_(converted[index.value()].toTensor());
    }
  }
  const c10::ScalarType type = given[is_there(weight) ? weight : input].toTensor().scalar_type();
  for (size_t result = 1; is_backward && result < stack->size(); ++result) {
    (*stack)[result] = ops::map_tensors((*stack)[result], [&](const Tensor& gradient) { return gradient.to(type); });
  }
}

inline Tensor value_of(const OptionalTensor& tensor) { return tensor.value_or(Tensor()); }

template <ScalarType... types>
bool has_type(Values arguments) {
  bool found = false;
  ops::for_each_tensor(arguments, [&](const Tensor& tensor) { found |= ((tensor.scalar_type() == types) || ...); });
  return found;
}

// The CPU can store these types, and few of its kernels take them.
inline bool has_storage_type(Values arguments) {
  return has_type<c10::kComplexHalf, c10::kFloat8_e4m3fn, c10::kFloat8_e5m2>(arguments);
}

// Returns a type of the CPU's that holds every value of the given one.
inline ScalarType wider(ScalarType type) { return at::toOpMathType(type); }

}  // namespace keel::cuda
