#pragma once

#include <c10/util/FunctionRef.h>

#include "plan/plan.h"

// A dry run's results for the operators whose shapes depend on values.
namespace keel::ops {

// How many of a mask's elements are true, if that is known.
using CountTrue = c10::function_ref<std::optional<int64_t>(const at::Tensor& mask)>;

// Returns a tensor that has no data.
at::Tensor without_values(c10::IntArrayRef sizes, c10::ScalarType type);

// The call that a definition's bound is given.
class BoundedCall {
 public:
  BoundedCall(const c10::OperatorHandle& handle, Values arguments, CountTrue count)
      : handle(handle), arguments(arguments), first(arguments[0].toTensor()), count_(count) {}

  c10::IValue operator[](const char* parameter) const;

  // These tell the dry run's answer that a size is only a bound, or that a value is made up.
  int64_t doubted(int64_t bound) const;
  static void note_guess();

  int64_t count_or_all(const at::Tensor& mask) const;

  const c10::OperatorHandle& handle;
  const Values arguments;
  const at::Tensor& first;

 private:
  const CountTrue count_;
};

// Returns tensors without data, or nothing if the operator has no bound. A size that depends on an unknown value takes
// its upper bound, which is noted as a doubt.
std::optional<torch::jit::Stack> largest_results(const c10::OperatorHandle& handle, Values arguments, CountTrue count);

// Plans a call that would wait for its values. Returns null if only its kernel can tell the results.
std::unique_ptr<Plan> infer_without_values(const Call& call);

}  // namespace keel::ops
