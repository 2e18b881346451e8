#include "execute/widening.h"

#include <ATen/native/Resize.h>
#include <ATen/ops/empty.h>

namespace keel::ops {
namespace {

// For smaller operands the conversions cost more than they save.
constexpr size_t kLeastBytes = 1024;

// Attention keeps this result in float32.
constexpr std::string_view kStaysWide = "logsumexp";

bool has_bfloat16_instructions() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// A linear layer on a token or two reads its weight once, and ATen has a vectorised kernel for that.
bool is_thin_linear(const Plan& plan) {
  if (plan.op.stem() != "mm" && plan.op.stem() != "addmm") {
    return false;
  }
  const size_t first = plan.op.stem() == "mm" ? 0 : 1;
  const Layout& rows = plan.operands[first].layout;
  const Layout& weight = plan.operands[first + 1].layout;
  return rows.sizes.size() == 2 && weight.sizes.size() == 2 && rows.sizes[0] <= 2 && rows.strides[1] == 1 &&
         weight.strides[0] == 1;
}

// An expanded dimension stays expanded.
at::Tensor widened(const at::Tensor& tensor) {
  const at::Tensor distinct = unexpanded(tensor, tensor.dim());
  const at::Tensor wide = distinct.to(c10::kFloat);
  return distinct.is_same(tensor) ? wide : wide.expand(tensor.sizes());
}

}  // namespace

at::Tensor unexpanded(at::Tensor tensor, int64_t dims) {
  for (int64_t dim = 0; dim < dims; ++dim) {
    tensor = tensor.stride(dim) == 0 && tensor.size(dim) > 1 ? tensor.narrow(dim, 0, 1) : tensor;
  }
  return tensor;
}

bool should_widen(const Plan& plan) {
  if (!plan.op.definition.has(Traits::kMultiplies) || plan.op.argument("out_dtype", plan.arguments).isInt()) {
    return false;
  }
  if (std::ranges::count_if(plan.operands, &Plan::Operand::written) > 1) {
    return false;
  }
  const c10::ScalarType type = plan.operands[0].layout.dtype;
  const bool has_fast_kernel = type == c10::kBFloat16 && has_bfloat16_instructions();
  if ((type != c10::kHalf && type != c10::kBFloat16) || has_fast_kernel || is_thin_linear(plan)) {
    return false;
  }
  // Widening would hide what the kernel refuses: mixed types, and a result that shares memory.
  const auto is_regular = [&](const Plan::Operand& operand) {
    const std::string& name = plan.op.handle.schema().arguments()[operand.parameter].name();
    const bool has_type = operand.layout.dtype == type || name == kStaysWide;
    return has_type && &plan.operands[operand.group] == &operand;
  };
  const auto is_large = [](const Plan::Operand& operand) { return operand.layout.span >= kLeastBytes; };
  return std::ranges::all_of(plan.operands, is_regular) && std::ranges::any_of(plan.operands, is_large);
}

void call_widened(const CpuKernel& kernel, torch::jit::Stack& stack) {
  const c10::FunctionSchema& schema = kernel.schema();
  const c10::ScalarType type = stack[0].toTensor().scalar_type();
  at::Tensor target;  // A call that is widened writes one argument at most.
  for (size_t index = 0; index < stack.size(); ++index) {
    if (!is_defined_tensor(stack[index]) || stack[index].toTensor().scalar_type() != type) {
      continue;
    }
    const at::Tensor narrow = stack[index].toTensor();
    const c10::Argument& argument = schema.arguments()[index];
    target = argument.alias_info() != nullptr ? narrow : target;
    stack[index] = argument.is_out() ? at::empty({0}, c10::kFloat) : widened(narrow);
  }
  kernel(stack);
  if (target.defined()) {
    at::native::resize_output(target, stack[0].toTensor().sizes());
    stack[0] = target.copy_(stack[0].toTensor());
    return;
  }
  for (size_t index = 0; index < stack.size(); ++index) {
    if (is_defined_tensor(stack[index]) && schema.returns()[index].name() != kStaysWide) {
      stack[index] = stack[index].toTensor().to(type);
    }
  }
}

}  // namespace keel::ops
