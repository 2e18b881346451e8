#include "routing/frame.h"

#include <ATen/core/PhiloxRNGEngine.h>
#include <c10/core/DynamicCast.h>

#include "common/diopi_types.h"

namespace keel::routing {
namespace {

using ops::Plan;

diopiDtype_t dtype_of(c10::ScalarType type) {
  const auto* const found = std::ranges::find(kDiopiTypes, type);
  return found != kDiopiTypes.end() ? static_cast<diopiDtype_t>(found - kDiopiTypes.begin()) : diopi_dtype_unsupported;
}

// Among the operands and then the outputs; -1 for an absent tensor, or for what is not one.
ptrdiff_t slot_of(const Plan& plan, From from) {
  const int parameter = from.kind == From::kResult ? plan.op.returned_parameters[from.index] : from.index;
  if (from.kind == From::kResult && parameter < 0) {
    const auto earlier = std::count_if(plan.results.begin(), plan.results.begin() + from.index, ops::is_defined_tensor);
    return ops::is_defined_tensor(plan.results[from.index]) ? std::ssize(plan.operands) + earlier : -1;
  }
  const auto found = std::ranges::find(plan.operands, parameter, &Plan::Operand::parameter);
  return found != plan.operands.end() && from.kind != From::kConstant ? found - plan.operands.begin() : -1;
}

const ops::Layout& layout_at(const Plan& plan, size_t slot) {
  return slot < plan.operands.size() ? plan.operands[slot].layout : plan.outputs[slot - plan.operands.size()].layout;
}

// A library may draw any amount from its offset on, so launches cannot share a seed.
uint64_t own_seed(uint64_t seed, uint64_t offset) {
  at::Philox4_32 words(seed, /*subsequence=*/offset);
  const uint64_t high = words();
  return (high << 32) | words();
}

}  // namespace

bool has_plain_tensors(const Plan& plan) {
  for (size_t slot = 0; slot < plan.operands.size() + plan.outputs.size(); ++slot) {
    const ops::Layout& layout = layout_at(plan, slot);
    if (layout.conjugate || layout.negative || dtype_of(layout.dtype) == diopi_dtype_unsupported) {
      return false;
    }
    // A library cannot see that two handles overlap, which is harmless only for the very same elements.
    if (const Plan::Operand* operand = slot < plan.operands.size() ? &plan.operands[slot] : nullptr;
        operand != nullptr &&
        (operand->on_host || layout.span == 0 || (operand->group != slot && !plan.op.pointwise))) {
      return false;
    }
  }
  return true;
}

bool is_tensor(const Plan& plan, From from) {
  const ptrdiff_t slot = slot_of(plan, from);
  return slot < 0 || slot >= std::ssize(plan.operands) || !plan.operands[slot].by_value;
}

bool is_number(const Plan& plan, From from) {
  if (const ptrdiff_t slot = slot_of(plan, from); slot >= 0) {
    // Any other 0-dim tensor would promote types differently from a number.
    const ops::Layout& layout = plan.operands[slot].layout;
    const auto is_alike = [&](const Plan::Operand& other) { return other.layout.dtype == layout.dtype; };
    return plan.operands[slot].by_value && !c10::isComplexType(layout.dtype) &&
           !c10::isBarebonesUnsignedType(layout.dtype) &&
           (layout.wrapped_number || std::ranges::all_of(plan.operands, is_alike));
  }
  return from.kind == From::kConstant || plan.arguments[from.index].isDouble() || plan.arguments[from.index].isInt() ||
         plan.arguments[from.index].isBool();
}

Frame::Frame(const Plan& plan, ops::Record::Reader record, diopiDeviceIndex_t device) : plan_(plan) {
  for (size_t slot = 0; slot < plan.operands.size() + plan.outputs.size(); ++slot) {
    const ops::Layout& layout = layout_at(plan, slot);
    const bool by_value = slot < plan.operands.size() && plan.operands[slot].by_value;
    tensors_.push_back({.data = by_value ? const_cast<void*>(record.read_value()) : record.read<void*>(),
                        .shape = {.data = layout.sizes.data(), .len = std::ssize(layout.sizes)},
                        .stride = {.data = layout.strides.data(), .len = std::ssize(layout.strides)},
                        .dtype = dtype_of(layout.dtype),
                        .device = diopi_device,
                        .index = device,
                        .span = layout.span});
  }
  for (const size_t parameter : plan.free_scalars) {
    free_scalars_.push_back(record.read_like(plan.arguments[parameter]));
  }
  if (plan.op.generator >= 0) {
    const RandomState random = record.read_random();
    generator_.seed = own_seed(random.seed, random.offset);
  }
}

c10::IValue Frame::value(From from) const {
  if (from.kind != From::kParameter) {
    return from.kind == From::kConstant ? from.index
                                        : static_cast<int64_t>(plan_.arguments[from.index].toListRef().size());
  }
  const auto free = std::ranges::find(plan_.free_scalars, static_cast<size_t>(from.index));
  return free != plan_.free_scalars.end() ? free_scalars_[free - plan_.free_scalars.begin()]
                                          : plan_.arguments[from.index];
}

diopiTensor* Frame::tensor(From from) {
  const ptrdiff_t slot = slot_of(plan_, from);
  return slot >= 0 ? &tensors_[slot] : nullptr;
}

diopiConstTensorHandle_t* Frame::list(From from) {
  for (size_t slot = 0; slot < plan_.operands.size(); ++slot) {
    if (plan_.operands[slot].parameter == from.index) {
      list_.push_back(&tensors_[slot]);
    }
  }
  return list_.data();
}

const diopiScalar_t* Frame::number(From from) {
  at::Scalar scalar;
  if (const diopiTensor* held = tensor(from)) {
    const c10::ScalarType type = kDiopiTypes[held->dtype];
    const auto whole = c10::isFloatingType(type) ? 0 : c10::fetch_and_cast<int64_t>(type, held->data);
    scalar = c10::isFloatingType(type) ? at::Scalar(c10::fetch_and_cast<double>(type, held->data))
                                       : (type == c10::kBool ? at::Scalar(whole != 0) : at::Scalar(whole));
  } else {
    scalar = value(from).toScalar();
  }
  diopiScalar_t& number = numbers_.emplace_back();
  number.stype = dtype_of(scalar.type());
  if (scalar.isFloatingPoint()) {
    number.fval = scalar.toDouble();
  } else {
    number.ival = scalar.toLong();
  }
  return &number;
}

diopiSize_t* Frame::sizes(From from) {
  Sizes& sizes = sizes_.emplace_back();
  if (const c10::IValue& list = plan_.arguments[from.index]; !list.isNone()) {
    sizes.values = list.toDimVector();
  }
  sizes.view = {.data = sizes.values.data(), .len = std::ssize(sizes.values)};
  return &sizes.view;
}

diopiRoundMode_t Frame::rounding(From from) const {
  const c10::IValue mode = value(from);
  if (!mode.isString()) {
    return RoundModeNone;
  }
  return mode.toStringView() == "trunc" ? RoundModeTrunc : RoundModeFloor;
}

}  // namespace keel::routing
