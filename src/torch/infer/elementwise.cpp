#include "infer/elementwise.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/empty_like.h>

#include "core/backend.h"
#include "execute/cpu_kernel.h"
#include "infer/shapes_only.h"
#include "infer/types.h"
#include "infer/writes.h"

namespace keel::ops {
namespace {

// Returns a tensor without memory, laid out as the kernel's result. It is undefined if the operands do not broadcast.
at::Tensor result_like(const Call& call) {
  const KernelScope scope;
  const ShapesOnly shapes_only;
  if (call.op().definition.has(Traits::kLikeSelf) && !call.op().has_out) {
    return at::empty_like(*call.operands()[0].tensor);
  }
  at::TensorIteratorConfig config;
  config.set_check_mem_overlap(false).check_all_same_dtype(false).check_all_same_device(false);
  config.declare_static_dtype_and_device(c10::kByte, backend::torch_device(call.stream().device().index()));
  config.add_owned_output(at::Tensor());
  if (call.arguments()[0].isScalar()) {
    config.add_owned_const_input(at::detail::empty_cpu({}, c10::kByte));  // The kernel makes a tensor of it.
  }
  for (const Call::Operand& operand : call.operands()) {
    if (!call.op().parameters[operand.parameter].is_out) {
      config.add_const_input(*operand.tensor);
    }
  }
  try {
    return config.build().output();
  } catch (const c10::Error&) {
    return {};
  }
}

}  // namespace

bool infer_elementwise(const Call& call, Plan& plan) {
  const at::Tensor like = may_write(call) ? result_like(call) : at::Tensor();
  if (!like.defined()) {
    return false;
  }
  for (size_t index = 0; index < plan.operands.size(); ++index) {
    if (plan.operands[index].written && !fit(call, plan, index, like.sizes(), like.strides())) {
      return false;
    }
  }
  const auto results = run_on_one_element(call);
  if (!results) {
    return false;
  }
  plan.set_results(*results);
  for (Plan::Output& output : plan.outputs) {
    // If the first allocation is not the output, the first run finds out which is.
    output = {.layout = Layout(output.layout.dtype, like.sizes(), like.strides()), .allocation = 0};
  }
  return true;
}

}  // namespace keel::ops
