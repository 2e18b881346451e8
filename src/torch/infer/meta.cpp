#include "infer/meta.h"

#include <ATen/EmptyTensor.h>
#include <c10/util/strides.h>

#include "infer/rehearsal.h"
#include "infer/writes.h"
#include "plan/definition.h"

namespace keel::ops {
namespace {

MetaRunner g_runner = nullptr;

bool is_out(const Call& call, size_t operand) {
  return call.op().parameters[call.operands()[operand].parameter].is_out;
}

at::Tensor without_memory(const at::Tensor& real) {
  return real.unsafeGetTensorImpl()->is_wrapped_number()
             ? real
             : at::Tensor(at::detail::empty_strided_meta(real.sizes(), real.strides(), real.scalar_type()));
}

// An `out` tensor starts empty, so that the kernel gives it the result's shape without a warning.
at::Tensor meta_like(const at::Tensor& real, bool is_out) {
  return is_out ? at::Tensor(at::detail::empty_meta({0}, real.scalar_type())) : without_memory(real);
}

at::Tensor meta_like(const Call& call, size_t operand) {
  return meta_like(*call.operands()[operand].tensor, is_out(call, operand));
}

// A kernel may set an argument up on its first call, as an observer of quantisation does.
bool may_grow_an_argument(const Call& call) {
  return std::ranges::any_of(call.operands(), [&](const Call::Operand& operand) {
    return operand.written && !call.op().parameters[operand.parameter].is_out && operand.tensor->numel() == 0;
  });
}

bool gives_the_cpus_strides(const Call& call) {
  const auto is_plain = [](const Call::Operand& operand) {
    return operand.tensor->strides() == c10::IntArrayRef(c10::contiguous_strides(operand.tensor->sizes()));
  };
  const Definition& definition = call.op().definition;
  return !definition.has(Traits::kMetaDiffers) &&
         (!definition.has(Traits::kMetaNeedsPlain) || std::ranges::all_of(call.operands(), is_plain));
}

}  // namespace

void set_meta_runner(MetaRunner runner) { g_runner = runner; }

std::optional<torch::jit::Stack> results_by_meta(const c10::OperatorHandle& handle, Values arguments) {
  const c10::FunctionSchema& schema = handle.schema();
  torch::jit::Stack stack;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const bool is_out = schema.arguments()[index].is_out();
    stack.push_back(arguments[index].isGenerator() ? c10::IValue()
                                                   : map_tensors(arguments[index], [&](const at::Tensor& real) {
                                                       return meta_like(real, is_out);
                                                     }));
  }
  return g_runner(handle, stack, definition_of(schema.name()).has(Traits::kMetaAsksDevice))
             ? std::optional(std::move(stack))
             : std::nullopt;
}

bool infer_by_meta(const Call& call, Plan& plan) {
  const Operator& op = call.op();
  if (!(gives_the_cpus_strides(call) || is_never_computed(call)) || !may_write(call) || may_grow_an_argument(call)) {
    return false;
  }
  if (op.returned_parameters.empty() && !op.has_out) {
    return true;  // There is nothing to ask, as with a fused optimizer.
  }
  std::vector<at::Tensor> operands;
  torch::jit::Stack stack = map_all_tensors(
      call.arguments(), [&](const at::Tensor&) { return operands.emplace_back(meta_like(call, operands.size())); });
  replace_devices(stack, c10::kMeta);
  if (op.generator >= 0) {
    stack[op.generator] = c10::IValue();
  }
  const bool as_cuda = find_substitute(op.handle, call.arguments()) != nullptr;
  if (!g_runner(op.handle, stack, op.definition.has(Traits::kMetaAsksDevice) && !as_cuda)) {
    return false;
  }
  for (size_t index = 0; index < operands.size(); ++index) {
    const at::Tensor& result = operands[index];
    if (is_out(call, index) && (result.numel() == 0 || !fit(call, plan, index, result.sizes(), result.strides()))) {
      return false;
    }
  }
  plan.set_results(stack);
  return true;
}

}  // namespace keel::ops
