#include "infer/writes.h"

#include <ATen/MemoryOverlap.h>

namespace keel::ops {
namespace {

bool is_empty_out(const Call& call, size_t operand) {
  const Call::Operand& given = call.operands()[operand];
  return call.op().parameters[given.parameter].is_out && given.tensor->numel() == 0;
}

}  // namespace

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

bool fit(const Call& call, Plan& plan, size_t operand, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  const Layout& layout = plan.operands[operand].layout;
  if (sizes == c10::IntArrayRef(layout.sizes)) {
    return true;
  }
  if (!is_empty_out(call, operand) || !call.overlaps().empty() || layout.conjugate || layout.negative) {
    return false;
  }
  plan.resize(operand, Layout(layout.dtype, sizes, strides));
  return true;
}

}  // namespace keel::ops
