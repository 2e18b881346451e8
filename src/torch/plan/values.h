#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <ATen/core/stack.h>

#include "core/target.h"

// Walks over boxed values. The functions on tensors visit the defined ones, all in the same order.
namespace keel::ops {

using Values = c10::ArrayRef<c10::IValue>;

// Returns None if the overload has no such parameter.
inline const c10::IValue& argument(const c10::FunctionSchema& schema, Values arguments, std::string_view parameter) {
  static const c10::IValue none;
  const auto position = schema.argumentIndexWithName(parameter);
  return position ? arguments[*position] : none;
}

inline bool is_defined_tensor(const c10::IValue& value) { return value.isTensor() && value.toTensor().defined(); }

inline bool is_given(const std::optional<at::Tensor>& tensor) { return tensor && tensor->defined(); }

inline bool is_mask(const at::Tensor& index) {
  return index.scalar_type() == c10::kBool || index.scalar_type() == c10::kByte;
}

template <class Visit>
void for_each_tensor(Values values, const Visit& visit) {
  for (const c10::IValue& value : values) {
    if (is_defined_tensor(value)) {
      visit(value.toTensor());
    } else if (value.isList()) {
      for_each_tensor(value.toListRef(), visit);
    }
  }
}

// Returns a copy with each tensor replaced. Lists are copied too, since they are mutable and may be shared.
template <class Replace>
c10::IValue map_tensors(const c10::IValue& value, const Replace& replace) {
  if (is_defined_tensor(value)) {
    return replace(value.toTensor());
  }
  if (!value.isList()) {
    return value;
  }
  const c10::impl::GenericList list(value.toList().elementType());
  list.reserve(value.toListRef().size());
  for (const c10::IValue& element : value.toListRef()) {
    list.push_back(map_tensors(element, replace));
  }
  return list;
}

template <class Replace>
torch::jit::Stack map_all_tensors(Values values, const Replace& replace) {
  torch::jit::Stack mapped;
  mapped.reserve(values.size());
  for (const c10::IValue& value : values) {
    mapped.push_back(map_tensors(value, replace));
  }
  return mapped;
}

// Another backend's kernel must not be asked for its results on the device.
inline void replace_devices(torch::jit::Stack& arguments, c10::DeviceType type) {
  for (c10::IValue& argument : arguments) {
    if (argument.isDevice() && target().owns(argument.toDevice())) {
      argument = c10::Device(type);
    }
  }
}

}  // namespace keel::ops
