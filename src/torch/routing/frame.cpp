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

// Returns an index among the operands and then the outputs, or -1 for an absent tensor or what is not one.
ptrdiff_t slot_of(const Plan& plan, From from) {
  if (from.kind != From::kParameter && from.kind != From::kResult) {
    return -1;
  }
  const int parameter = from.kind == From::kResult ? plan.op.returned_parameters[from.index] : from.index;
  if (from.kind == From::kResult && parameter < 0) {
    const auto earlier = std::count_if(plan.results.begin(), plan.results.begin() + from.index, ops::is_defined_tensor);
    return ops::is_defined_tensor(plan.results[from.index]) ? std::ssize(plan.operands) + earlier : -1;
  }
  const auto found = std::ranges::find(plan.operands, parameter, &Plan::Operand::parameter);
  return found != plan.operands.end() ? found - plan.operands.begin() : -1;
}

const ops::Layout& layout_at(const Plan& plan, size_t slot) {
  return slot < plan.operands.size() ? plan.operands[slot].layout : plan.outputs[slot - plan.operands.size()].layout;
}

// cat() passes over these, whatever their shape. A cache of keys and values starts as one.
bool is_left_out(const Plan& plan, const Plan::Operand& operand) {
  return operand.layout.span == 0 && !operand.written && plan.op.name == "aten::cat";
}

// A boolean is passed as an integer, which would make one of a boolean tensor that it is computed with.
bool can_take_an_integer_for_a_boolean(const Plan& plan) {
  constexpr std::array<std::string_view, 10> kOnlyCompareOrStore{
      "aten::eq", "aten::ne",   "aten::ge",          "aten::gt",         "aten::le",
      "aten::lt", "aten::fill", "aten::masked_fill", "aten::index_fill", "aten::scatter"};
  const std::string_view name = plan.op.name;
  const auto is_boolean = [](const Plan::Operand& operand) {
    return !operand.by_value && operand.layout.dtype == c10::kBool;
  };
  return std::ranges::none_of(plan.operands, is_boolean) ||
         std::ranges::count(kOnlyCompareOrStore, name.substr(0, name.find_last_not_of('_') + 1)) != 0;
}

// A library may draw any amount from its offset on, so launches cannot share a seed.
uint64_t own_seed(uint64_t seed, uint64_t offset) {
  at::Philox4_32 words(seed, /*subsequence=*/offset);
  const uint64_t high = words();
  return (high << 32) | words();
}

}  // namespace

const ops::Layout* layout_of(const Plan& plan, From from) {
  const ptrdiff_t slot = slot_of(plan, from);
  return slot >= 0 ? &layout_at(plan, slot) : nullptr;
}

bool has_plain_tensors(const Plan& plan) {
  if (std::ranges::count_if(plan.operands, [&](const Plan::Operand& each) { return is_left_out(plan, each); }) != 0 &&
      std::ranges::all_of(plan.operands, [](const Plan::Operand& each) { return each.layout.span == 0; })) {
    return false;
  }
  for (size_t slot = 0; slot < plan.operands.size() + plan.outputs.size(); ++slot) {
    const ops::Layout& layout = layout_at(plan, slot);
    if (layout.conjugate || layout.negative || dtype_of(layout.dtype) == diopi_dtype_unsupported) {
      return false;
    }
    // A library cannot see that two handles overlap, which is harmless only for the very same elements.
    if (const Plan::Operand* operand = slot < plan.operands.size() ? &plan.operands[slot] : nullptr;
        operand != nullptr && !is_left_out(plan, *operand) &&
        (operand->on_host || layout.span == 0 || (operand->group != slot && !plan.op.pointwise))) {
      return false;
    }
  }
  return true;
}

bool is_tensor(const Plan& plan, From from) {
  const ptrdiff_t slot = slot_of(plan, from);
  if (slot < 0) {
    return from.kind != From::kParameter || !plan.arguments[from.index].isScalar();
  }
  const auto is_by_value = [&](const Plan::Operand& operand) {
    return operand.by_value && operand.parameter == plan.operands[slot].parameter;
  };
  return slot >= std::ssize(plan.operands) || std::ranges::none_of(plan.operands, is_by_value);
}

bool is_number(const Plan& plan, From from) {
  if (const ptrdiff_t slot = slot_of(plan, from); slot >= 0) {
    // Any other 0-dim tensor would promote types differently from a number.
    const ops::Layout& layout = plan.operands[slot].layout;
    const auto is_alike = [&](const Plan::Operand& other) { return other.layout.dtype == layout.dtype; };
    return plan.operands[slot].by_value && !c10::isComplexType(layout.dtype) &&
           !c10::isBarebonesUnsignedType(layout.dtype) &&
           (layout.dtype != c10::kBool || can_take_an_integer_for_a_boolean(plan)) &&
           (layout.wrapped_number || std::ranges::all_of(plan.operands, is_alike));
  }
  if (from.kind != From::kParameter) {
    return true;
  }
  const c10::IValue& number = plan.arguments[from.index];
  const bool is_scalar = plan.op.handle.schema().arguments()[from.index].type()->kind() != c10::TypeKind::BoolType;
  return number.isDouble() || number.isInt() || number.isNone() ||
         (number.isBool() && (!is_scalar || can_take_an_integer_for_a_boolean(plan)));
}

Frame::Frame(const Plan& plan, ops::Record::Reader record, diopiDeviceIndex_t device) : plan_(plan) {
  for (size_t slot = 0; slot < plan.operands.size() + plan.outputs.size(); ++slot) {
    const ops::Layout& layout = layout_at(plan, slot);
    const bool by_value = slot < plan.operands.size() && plan.operands[slot].by_value;
    tensors_.push_back({.as_aten_tensor = c10::UndefinedTensorImpl::singleton(),
                        .data = by_value ? const_cast<void*>(record.read_value()) : record.read<void*>(),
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

void Frame::give_room_for_statistics(diopiContext& context) {
  static constexpr int64_t kOne = 1;
  const ops::Layout& input = plan_.operands[0].layout;
  const c10::ScalarType type = input.dtype == c10::kDouble ? c10::kDouble : c10::kFloat;
  for (const int index : {1, 2}) {
    diopiTensor& statistics = *tensor(result(index));
    statistics.shape = {.data = &input.sizes[1], .len = 1};
    statistics.stride = {.data = &kOne, .len = 1};
    statistics.dtype = dtype_of(type);
    statistics.span = input.sizes[1] * c10::elementSize(type);
    const auto& held = context.temporaries.emplace_front().memory = context.allocate(statistics.span, diopi_device);
    statistics.data = held.get();
  }
}

c10::IValue Frame::value(From from) const {
  if (from.kind == From::kLength) {
    const auto is_dropped = [&](const Plan::Operand& operand) { return is_left_out(plan_, operand); };
    return std::ssize(plan_.arguments[from.index].toListRef()) - std::ranges::count_if(plan_.operands, is_dropped);
  }
  if (from.kind != From::kParameter) {
    return from.kind == From::kComputed ? from.compute(*this) : from.index;
  }
  const auto free = std::ranges::find(plan_.free_scalars, static_cast<size_t>(from.index));
  return free != plan_.free_scalars.end() ? free_scalars_[free - plan_.free_scalars.begin()]
                                          : plan_.arguments[from.index];
}

diopiTensor* Frame::tensor(From from) {
  const ptrdiff_t slot = slot_of(plan_, from);
  if (slot < 0 || !from.swaps_heads) {
    return slot >= 0 ? &tensors_[slot] : nullptr;
  }
  const auto swapped = [](diopiSize_t four) {
    return std::array{four.data[0], four.data[2], four.data[1], four.data[3]};
  };
  Swapped& made = swapped_.emplace_back(swapped(tensors_[slot].shape), swapped(tensors_[slot].stride), tensors_[slot]);
  made.tensor.shape.data = made.shape.data();
  made.tensor.stride.data = made.stride.data();
  return &made.tensor;
}

diopiTensorHandle_t* Frame::list(From from) {
  auto& handles = lists_.emplace_back();
  ptrdiff_t slot = slot_of(plan_, from);
  for (const c10::IValue& item : plan_.arguments[from.index].toListRef()) {
    if (!ops::is_defined_tensor(item)) {
      handles.push_back(nullptr);
    } else if (const ptrdiff_t own = slot++; !is_left_out(plan_, plan_.operands[own])) {
      handles.push_back(&tensors_[own]);
    }
  }
  return handles.data();
}

diopiScalar_t* Frame::number(From from) {
  at::Scalar scalar;
  if (const diopiTensor* held = tensor(from)) {
    const c10::ScalarType type = kDiopiTypes[held->dtype];
    scalar = c10::isFloatingType(type) ? at::Scalar(c10::fetch_and_cast<double>(type, held->data))
                                       : at::Scalar(c10::fetch_and_cast<int64_t>(type, held->data));
  } else if (const c10::IValue given = value(from); !given.isNone()) {
    scalar = given.toScalar();
  } else {
    return nullptr;
  }
  diopiScalar_t& number = numbers_.emplace_back();
  // Most of DIOPI's libraries read `fval` for every type after the integers, and bool is one of those.
  number.stype = scalar.isFloatingPoint() ? diopi_dtype_float64 : diopi_dtype_int64;
  if (scalar.isFloatingPoint()) {
    number.fval = scalar.toDouble();
  } else {
    number.ival = scalar.toLong();
  }
  return &number;
}

diopiSize_t* Frame::sizes(From from) {
  Sizes& sizes = sizes_.emplace_back();
  if (const c10::IValue list = value(from); !list.isNone()) {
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
