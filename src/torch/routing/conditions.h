#pragma once

#include <cmath>

#include "routing/frame.h"

// What a route asks of a call before it is taken, and the arguments that it works out. Numbers are ATen's parameters.
namespace keel::routing {

inline const c10::DimVector& sizes_of(const ops::Plan& plan, size_t operand) {
  return plan.operands[operand].layout.sizes;
}

template <auto... conditions>
bool all(const ops::Plan& plan) {
  return (conditions(plan) && ...);
}

template <int... parameters>
bool are_none(const ops::Plan& plan) {
  const auto is_none = [](const c10::IValue& value) {
    return value.isNone() || (value.isTensor() && !value.toTensor().defined());
  };
  return (is_none(plan.arguments[parameters]) && ...);
}

template <int parameter, int value>
bool is(const ops::Plan& plan) {
  return plan.arguments[parameter].toScalar().toDouble() == value;
}

// Some libraries read these numbers as integers, without looking at their type.
template <int... parameters>
bool are_not_floating(const ops::Plan& plan) {
  return (!plan.arguments[parameters].isDouble() && ...);
}

inline bool is_range_of_its_own_kind(const ops::Plan& plan) {
  return c10::isFloatingType(plan.operands.back().layout.dtype) || are_not_floating<0, 1, 2>(plan);
}

// An `out` form is in place if it writes to its first operand.
inline bool is_in_place(const ops::Plan& plan) { return !plan.op.has_out || plan.operands.back().same_as == 0; }

inline bool has_one_shape(const ops::Plan& plan) { return sizes_of(plan, 0) == sizes_of(plan, 1); }

inline bool is_a_cast(const ops::Plan& plan) {
  return has_one_shape(plan) && plan.operands[0].layout.dtype != plan.operands[1].layout.dtype;
}

// A shorter list has a meaning that DIOPI does not share.
template <size_t length, int... lists>
bool have_length(const ops::Plan& plan) {
  return ((plan.arguments[lists].toListRef().size() == length) && ...);
}

// The stride follows the kernel's size, and may be empty. The other lists follow it.
template <size_t length, int kernel, int... others>
bool is_pool(const ops::Plan& plan) {
  return have_length<length, kernel, others...>(plan) &&
         (have_length<length, kernel + 1>(plan) || have_length<0, kernel + 1>(plan));
}

template <size_t length, int stride, bool transposed>
bool is_convolution(const ops::Plan& plan) {
  return sizes_of(plan, 0).size() == length + 2 && have_length<length, stride, stride + 1, stride + 2>(plan) &&
         plan.arguments[stride + 3].toBool() == transposed && (!transposed || have_length<length, stride + 4>(plan));
}

inline bool is_embedding(const ops::Plan& plan) {
  return is<1, 0>(plan) && sizes_of(plan, 0).size() == 2 && sizes_of(plan, 1).size() == 1;
}

// DIOPI takes the batch and the channels from the input's shape.
template <int batch>
bool has_its_own_channels(const ops::Plan& plan) {
  const c10::DimVector& sizes = sizes_of(plan, 0);
  return sizes.size() >= 2 && sizes[0] == plan.arguments[batch].toInt() &&
         sizes[1] == plan.arguments[batch + 1].toInt();
}

// DIOPI has no scales, so they must be absent or say only what the sizes do.
template <bool is_backward>
bool has_plain_scales(const ops::Plan& plan) {
  const c10::DimVector to = plan.arguments[1].toDimVector();
  const c10::DimVector from = is_backward ? plan.arguments[2].toDimVector() : sizes_of(plan, 0);
  for (size_t back = 1; back <= to.size(); ++back) {
    const c10::IValue& scale = plan.arguments[plan.arguments.size() - back];
    if (!scale.isNone() &&
        scale.toDouble() * static_cast<double>(from[from.size() - back]) != static_cast<double>(to[to.size() - back])) {
      return false;
    }
  }
  return true;
}

// Plain attention has no mask and no dropout. The two causal masks agree only if they are square.
template <int query, int dropout>
bool is_plain_attention(const ops::Plan& plan) {
  return is<dropout, 0>(plan) && are_none<dropout + 2>(plan) &&
         (is<dropout + 1, 0>(plan) || sizes_of(plan, query)[2] == sizes_of(plan, query + 1)[2]);
}

inline c10::IValue nothing(const Frame& /*frame*/) { return {}; }

template <int stride>
c10::IValue stride_or_kernel(const Frame& frame) {
  const c10::IValue given = frame.value(stride);
  return given.toListRef().empty() ? frame.value(stride - 1) : given;
}

template <int scale>
c10::IValue attention_scale(const Frame& frame) {
  const c10::IValue given = frame.value(scale);
  return given.isNone() ? 1 / std::sqrt(static_cast<double>(sizes_of(frame.plan(), 0).back())) : given;
}

}  // namespace keel::routing
