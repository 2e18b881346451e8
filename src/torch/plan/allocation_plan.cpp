#include "plan/allocation_plan.h"

#include <ATen/ExpandUtils.h>
#include <ATen/record_function.h>
#include <c10/util/strides.h>

#include "allocators/workspaces.h"
#include "plan/cost_plan.h"
#include "plan/plan.h"

namespace keel::ops {
namespace {

using Line = AllocationPlan::Line;

struct Taken {
  Taken(AllocationPlan& planned, Line line) : planned(planned), index(line.index) { planned.lines.push_back(line); }
  Taken(const Taken&) = delete;
  Taken& operator=(const Taken&) = delete;
  ~Taken() { planned.lines.push_back({.verb = Line::kFree, .index = index}); }

  AllocationPlan& planned;
  const size_t index;
};

}  // namespace

AllocationPlanner::AllocationPlanner(const Call& call, Plan& plan) : call_(call), plan_(plan) {}

at::Tensor AllocationPlanner::operator[](std::string_view parameter) const {
  return call_[parameter].isTensor() ? call_[parameter].toTensor() : at::Tensor();
}

at::Tensor AllocationPlanner::temporary(const Layout& layout, Line::Verb verb) {
  const c10::Storage storage = borrowed_storage(nullptr, layout.span);
  if (layout.span != 0) {
    auto* taken = new Taken(planned_, {.verb = verb, .index = planned_.temporaries++, .bytes = layout.span});
    storage.set_data_ptr_noswap(
        c10::DataPtr(taken, taken, [](void* context) { delete static_cast<Taken*>(context); }, c10::kCPU));
  }
  return layout.cpu_view(storage, 0);
}

at::Tensor AllocationPlanner::empty_like(const at::Tensor& tensor, std::optional<c10::ScalarType> type) {
  return temporary(Layout(type.value_or(tensor.scalar_type()), tensor.sizes(),
                          at::infer_dense_strides(tensor.sizes(), tensor.strides())));
}

at::Tensor AllocationPlanner::contiguous(const at::Tensor& tensor, at::MemoryFormat format) {
  if (!tensor.defined() || tensor.is_contiguous(format)) {
    return tensor;
  }
  const at::Tensor copy = empty(tensor.sizes(), tensor.scalar_type());
  copy.unsafeGetTensorImpl()->empty_tensor_restride(format);
  planned_.copies.emplace_back(strided_pass(Layout(copy), {{Layout(tensor)}}));
  return copy;
}

at::Tensor AllocationPlanner::to(const at::Tensor& tensor, c10::ScalarType type) {
  return tensor.scalar_type() == type ? tensor : empty_like(tensor, type);
}

void AllocationPlanner::result(int64_t storage_bytes) {
  if (next_result_ < plan_.outputs.size()) {
    planned_.lines.push_back(
        {.verb = Line::kResult, .index = next_result_++, .bytes = static_cast<size_t>(storage_bytes)});
  }
}

void AllocationPlanner::results() {
  while (next_result_ < plan_.outputs.size()) {
    result();
  }
}

void AllocationPlanner::lay_out(size_t result, c10::IntArrayRef strides) {
  if (result < plan_.outputs.size() && plan_.outputs[result].layout.strides != strides) {
    const Layout& old = plan_.outputs[result].layout;
    plan_.outputs[result] = {.layout = Layout(old.dtype, old.sizes, strides), .allocation = -1};
  }
}

void AllocationPlanner::lay_out_contiguously(size_t result) {
  if (result < plan_.outputs.size()) {
    lay_out(result, c10::contiguous_strides(plan_.outputs[result].layout.sizes));
  }
}

const Layout& AllocationPlanner::output() const { return plan_.first_result(); }

std::unique_ptr<const AllocationPlan> AllocationPlanner::finish() && {
  results();
  const auto is_plain = [](const Line& line) { return line.verb == Line::kResult && line.bytes == 0; };
  return std::ranges::all_of(planned_.lines, is_plain) ? nullptr
                                                       : std::make_unique<AllocationPlan>(std::move(planned_));
}

std::unique_ptr<const AllocationPlan> allocation_plan_of(const Call& call, Plan& plan) {
  const Operator& op = call.op();
  const auto has_elements = [](const Call::Operand& operand) { return operand.tensor->numel() != 0; };
  const auto* write = find_part(op.definition.temporaries, op.handle, [](const auto& /*any*/) { return true; });
  if (write == nullptr || std::ranges::none_of(call.operands(), has_elements)) {
    return nullptr;
  }
  const c10::impl::ExcludeDispatchKeyGuard plain_views(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                       c10::python_ks);
  const at::DisableRecordFunctionGuard unobserved;
  AllocationPlanner writer(call, plan);
  (*write)(writer);
  return std::move(writer).finish();
}

void allocate_as_planned(const AllocationPlan& planned, const Plan& plan, Stream& stream, Outputs& outputs) {
  std::vector<c10::DataPtr> temporaries(planned.temporaries);
  for (const Line& line : planned.lines) {
    switch (line.verb) {
      case Line::kResult:
        outputs.push_back(plan.outputs[line.index].layout.allocate(stream, line.bytes));
        break;
      case Line::kTake:
        temporaries[line.index] = workspaces::take(stream, line.bytes);
        break;
      case Line::kEstimate:
        temporaries[line.index] = workspaces::take_estimate(stream, line.bytes);
        break;
      case Line::kFree:
        temporaries[line.index].clear();
        break;
      case Line::kWorkspace:
        workspaces::use(static_cast<workspaces::Library>(line.index), stream);
    }
  }
}

}  // namespace keel::ops
