#pragma once

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>

#include "plan/substitute.h"
#include "plan/values.h"

// What the substitutes share. They run on a worker, on CPU tensors.
namespace keel::cuda {

using at::Tensor;
using ops::is_given;
using OptionalTensor = std::optional<Tensor>;

// For a function with the operator's own parameters.
template <auto function>
void substitute(std::string_view names) {
  ops::Substitute::add(names,
                       {.kernel = c10::KernelFunction::makeFromUnboxedFunction(
                            c10::CompileTimeFunctionPointer<std::remove_pointer_t<decltype(function)>, function>())});
}

// For a boxed kernel that serves only some calls.
template <c10::BoxedKernel::BoxedKernelFunction* kernel>
void substitute_if(std::string_view names, bool (*applies)(ops::Values)) {
  ops::Substitute::add(names, {.kernel = c10::KernelFunction::makeFromBoxedFunction<kernel>(), .applies = applies});
}

// In the type that a GPU's accumulators have.
inline Tensor widened(const Tensor& tensor) { return tensor.to(at::toOpMathType(tensor.scalar_type())); }

}  // namespace keel::cuda
