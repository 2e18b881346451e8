#include "ops/infer.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <c10/util/strides.h>

#include "ops/dry_run.h"
#include "ops/library.h"
#include "ops/rehearsal.h"

namespace keel::ops {
namespace {

// The Meta key is no use here: Python has replaced nearly all its kernels. This one is C++, and the same code that
// the CPU kernel starts with.
std::optional<torch::jit::Stack> run_shape_function(const c10::OperatorHandle& handle, Values arguments) {
  const KernelScope scope;
  const DryRun dry_run;
  torch::jit::Stack stack = arguments.vec();
  try {
    handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional, stack);
  } catch (const DryRun::NeedsValues&) {
    return std::nullopt;
  }
  return stack;
}

// The checks that an elementwise kernel makes of the tensors it writes.
bool may_write(const Call& call) {
  const auto tensor = [&](size_t index) -> const at::Tensor& { return *call.operands()[index].tensor; };
  const auto overlaps_itself = [](const Call::Operand& operand) {
    return operand.written && at::has_internal_overlap(*operand.tensor) == at::MemOverlap::Yes;
  };
  const auto is_refused = [&](const Call::Overlap& overlap) {
    const auto status = at::get_overlap_status(tensor(overlap.first), tensor(overlap.second));
    return status == at::MemOverlapStatus::Partial || (status != at::MemOverlapStatus::No && !call.op().pointwise);
  };
  return std::ranges::none_of(call.operands(), overlaps_itself) && std::ranges::none_of(call.overlaps(), is_refused);
}

bool is_empty_out(const Call& call, size_t index) {
  const Call::Operand& operand = call.operands()[index];
  return call.op().parameters[operand.parameter].is_out && operand.tensor->numel() == 0;
}

// True if the written operand has the result's shape, or is an empty `out` that can be given it without a warning.
bool fit(const Call& call, Plan& plan, size_t index, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  Plan::Operand& operand = plan.operands[index];
  if (sizes == c10::IntArrayRef(operand.layout.sizes)) {
    return true;
  }
  if (!is_empty_out(call, index) || !call.overlaps().empty() || operand.layout.conjugate || operand.layout.negative) {
    return false;
  }
  operand.layout = Layout(operand.layout.dtype, sizes, strides);
  operand.resized = true;
  return true;
}

bool infer_structured(const Call& call, Plan& plan) {
  const auto results = run_shape_function(call.op().handle, call.arguments());
  if (!results || !accepts_types(call)) {
    return false;
  }
  plan.set_results(*results);
  plan.calls_out_form = !plan.outputs.empty();
  return true;
}

bool infer_structured_out(const Call& call, Plan& plan) {
  const size_t outs = call.op().returned_parameters.size();
  std::optional<torch::jit::Stack> results;
  try {
    results = run_shape_function(call.op().twin.value(), call.arguments().slice(0, call.arguments().size() - outs));
  } catch (const c10::Error&) {
    return false;  // An `out` tensor's type can make valid what the functional form refuses.
  }
  if (!results || !may_write(call) || plan.operands.size() < outs) {
    return false;
  }
  for (size_t out = 0; out < outs; ++out) {
    const size_t index = plan.operands.size() - outs + out;
    const at::Tensor& result = (*results)[out].toTensor();
    if (result.scalar_type() != plan.operands[index].layout.dtype ||
        !fit(call, plan, index, result.sizes(), result.strides())) {
      return false;
    }
  }
  plan.set_results(*results);
  return accepts_types(call);
}

// The shape that the operands broadcast to; nothing if they do not.
std::optional<c10::DimVector> broadcast_shape(const Call& call) {
  c10::DimVector shape;
  try {
    for (size_t index = 0; index < call.operands().size(); ++index) {
      if (!call.op().parameters[call.operands()[index].parameter].is_out) {
        shape = at::infer_size_dimvector(shape, call.operands()[index].tensor->sizes());
      }
    }
  } catch (const c10::Error&) {
    return std::nullopt;
  }
  return shape;
}

// The strides of an elementwise result, where the operands agree on an order of dimensions.
std::optional<c10::DimVector> result_strides(const Call& call, c10::IntArrayRef shape) {
  const at::Tensor* lead = nullptr;
  bool contiguous = true;
  bool alike = true;
  for (size_t index = 0; index < call.operands().size(); ++index) {
    const at::Tensor& tensor = *call.operands()[index].tensor;
    if (tensor.dim() != 0 && !is_empty_out(call, index)) {
      lead = lead != nullptr ? lead : &tensor;
      contiguous &= tensor.is_contiguous();
      alike &= tensor.sizes() == shape && tensor.strides() == lead->strides() && tensor.is_non_overlapping_and_dense();
    }
  }
  if (lead != nullptr && alike) {
    return c10::DimVector(lead->strides());
  }
  return contiguous ? std::optional(c10::contiguous_strides(shape)) : std::nullopt;
}

bool infer_elementwise(const Call& call, Plan& plan) {
  const auto shape = broadcast_shape(call);
  if (!shape || !may_write(call)) {
    return false;
  }
  const auto strides = result_strides(call, *shape);
  for (size_t index = 0; index < plan.operands.size(); ++index) {
    const bool has_shape = plan.operands[index].layout.sizes == *shape;
    if (plan.operands[index].written && !has_shape && !(strides && fit(call, plan, index, *shape, *strides))) {
      return false;
    }
  }
  const auto results = strides || call.op().returns_only_arguments() ? rehearse(call) : std::nullopt;
  if (!results) {
    return false;
  }
  plan.set_results(*results);
  for (Plan::Output& output : plan.outputs) {
    // If the first allocation is not the output, the first run finds out which is.
    output = {.layout = Layout(output.layout.dtype, *shape, strides.value()), .allocation = 0};
  }
  return true;
}

bool infer_into(const Call& call, Plan& plan) {
  switch (call.op().rule) {
    case Operator::Rule::kStructured:
      return infer_structured(call, plan);
    case Operator::Rule::kStructuredOut:
      return infer_structured_out(call, plan);
    case Operator::Rule::kElementwise:
      return infer_elementwise(call, plan);
    case Operator::Rule::kLearn:
      return g_library->infer(call, plan);
  }
  return false;
}

}  // namespace

std::unique_ptr<Plan> infer(const Call& call) {
  if (call.op().rule == Operator::Rule::kLearn && g_library == nullptr) {
    return nullptr;
  }
  auto plan = std::make_unique<Plan>(call);
  return infer_into(call, *plan) ? std::move(plan) : nullptr;
}

std::unique_ptr<Plan> infer_despite_values(const Call& call) {
  // Stand-ins would hide an error that comes from an overlap, and do not show how an `out` tensor is resized.
  const bool has_out = std::ranges::any_of(call.op().parameters, &Operator::Parameter::is_out);
  const auto results = call.overlaps().empty() && !has_out ? rehearse_on_zeros(call) : std::nullopt;
  if (!results) {
    return nullptr;
  }
  auto plan = std::make_unique<Plan>(call);
  plan->set_results(*results);
  return plan;
}

}  // namespace keel::ops
