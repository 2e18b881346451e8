#include "targets/cuda/arithmetic.h"

#include <ATen/ScalarOps.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/where.h>

#include "execute/cpu_kernel.h"
#include "plan/call.h"

namespace keel::cuda {
namespace {

using at::Tensor;
using c10::ScalarType;
using ops::Call;
using ops::Rounded;

// Such an operand takes no part in choosing the result's type.
bool is_a_number(const Tensor& operand, const Tensor& other) {
  return operand.dim() == 0 && !operand.is_complex() &&
         (other.dim() > 0 || operand.unsafeGetTensorImpl()->is_wrapped_number());
}

bool converts_floats_on_device(const Call& call) {
  const Tensor& from = call["src"].toTensor();
  return call.host_operand() == nullptr && from.numel() != 0 && from.is_floating_point() && from.itemsize() > 1 &&
         c10::isIntegralType(call["self"].toTensor().scalar_type(), /*includeBool=*/false);
}

// Narrow types go through int32, and uint8 through int64. A NaN gives the least value if either type has 64 bits.
Tensor saturated(const Tensor& from, ScalarType to) {
  const Tensor wide = from.to(c10::kDouble);
  if (to != c10::kLong && to != c10::kByte) {
    return wide.clamp(INT32_MIN, INT32_MAX).nan_to_num_(from.itemsize() == 8 ? INT32_MIN : 0).to(c10::kLong);
  }
  const Tensor is_above = wide >= 0x1p63;
  const Tensor inside = wide.masked_fill(is_above, 0).clamp_min_(-0x1p63).nan_to_num_(-0x1p63).to(c10::kLong);
  return inside.masked_fill_(is_above, INT64_MAX);
}

void convert_with_saturation(const Rounded& call) {
  const Tensor from = call.stack[1].toTensor();
  const ScalarType to = call.stack[0].toTensor().scalar_type();
  const auto [least, most] = at::aminmax(from);
  const bool is_inside = least.item<double>() > INT32_MIN && most.item<double>() < INT32_MAX;
  if (!is_inside && (c10::isSignedType(to) || to == c10::kByte)) {
    call.stack[1] = saturated(from, to);
  }
  call.kernel(call.stack);
}

bool divides_by_number(const Call& call) {
  const auto operands = call.operands();
  return operands.size() > 1 && operands[1].by_value && operands[0].tensor->is_floating_point() &&
         is_a_number(*operands[1].tensor, *operands[0].tensor) && call["rounding_mode"].isNone();
}

void multiply_by_reciprocal(const Rounded& call) {
  const Tensor dividend = call.stack[0].toTensor();
  const auto divisor = call.stack[1].toTensor().item<double>();
  const Tensor factor = at::native::wrapped_scalar_tensor(
      dividend.scalar_type() == c10::kDouble ? 1 / divisor : double{1 / static_cast<float>(divisor)});
  const Tensor* destination = destination_of(call);
  Tensor result = destination != nullptr ? *destination : Tensor();
  call.stack = {destination != nullptr ? at::mul_out(result, dividend, factor) : at::mul(dividend, factor)};
}

bool adds_to_half(const Call& call) {
  const auto operands = call.operands();
  const bool is_refused = call.op().has_out && !operands.back().tensor->is_floating_point();
  if (operands.size() < 2 || is_refused || !at::isReducedFloatingType(operands[0].tensor->scalar_type())) {
    return false;
  }
  const Tensor& self = *operands[0].tensor;
  const Tensor& other = *operands[1].tensor;
  return self.itemsize() == 2 && (other.dtype() == self.dtype() || (operands[1].by_value && is_a_number(other, self)));
}

void add_in_float(const Rounded& call) {
  const Tensor self = call.stack[0].toTensor();
  const Tensor other = call.stack[1].toTensor();
  const auto is_exact = [&](const c10::Scalar& number) {
    const auto wide = static_cast<float>(number.toDouble());
    return wide == (self.scalar_type() == c10::kHalf ? float{c10::Half(wide)} : float{c10::BFloat16(wide)});
  };
  if (is_exact(call.stack[2].toScalar()) && (other.dtype() == self.dtype() || is_exact(other.item()))) {
    return call.kernel(call.stack);
  }
  const Tensor* destination = destination_of(call);
  const Tensor narrow = destination != nullptr ? *destination : Tensor();
  const Tensor wide = self.to(c10::kFloat);
  const auto alpha = call.stack[2].toScalar().toDouble() * (call.schema.name().starts_with("aten::sub") ? -1 : 1);
  const Tensor sum = wide.add(other.to(c10::kFloat), alpha).to(self.scalar_type());
  call.stack = {narrow.defined() ? narrow.copy_(sum) : sum};
}

// cuda/Indexing.cu adds up an index's values in float32, if a warp holds all of a row.
bool sums_rows_in_float(const Tensor& self, const Tensor& values, int64_t row, int64_t count) {
  // Converting a large tensor would cost far more than a few indices do.
  return row <= 32 && self.numel() <= 1024 * count && self.itemsize() == 2 && self.is_floating_point() &&
         values.dtype() == self.dtype();
}

bool accumulates_narrow_rows(const Call& call) {
  const Tensor& self = call["self"].toTensor();
  if (!call["accumulate"].toBool()) {
    return false;
  }
  int64_t row = self.numel();
  int64_t count = 0;
  int64_t dim = 0;
  for (const c10::IValue& index : call["indices"].toListRef()) {
    if (ops::is_defined_tensor(index)) {
      if (index.toTensor().itemsize() == 1 || dim >= self.dim() || self.size(dim) == 0) {
        return false;  // A mask repeats no place.
      }
      row /= self.size(dim);
      count = std::max(count, index.toTensor().numel());
    }
    ++dim;
  }
  return sums_rows_in_float(self, call["values"].toTensor(), row, count);
}

void accumulate_in_float(const Rounded& call) {
  const Tensor self = call.stack[0].toTensor();
  call.stack[0] = self.to(c10::kFloat);
  call.stack[2] = call.stack[2].toTensor().to(c10::kFloat);
  call.kernel(call.stack);
  call.stack[0] = self.copy_(call.stack[0].toTensor());
}

bool adds_narrow_slices_in_order(const Call& call) {
  const Tensor& self = call["self"].toTensor();
  const Tensor& source = call["source"].toTensor();
  const int64_t count = call["index"].toTensor().numel();
  return call.state().deterministic && count > 1 && sums_rows_in_float(self, source, source.numel() / count, count) &&
         (!call.op().has_out || call["out"].toTensor().dtype() == self.dtype());
}

// The product with `alpha` is a 16-bit tensor of its own there.
void add_slices_in_float(const Rounded& call) {
  const Tensor self = call.stack[0].toTensor();
  const Tensor values = (call.stack[3].toTensor() * call.stack[4].toScalar()).to(c10::kFloat);
  const Tensor sums = self.to(c10::kFloat).index_add_(call.stack[1].toInt(), call.stack[2].toTensor(), values);
  const Tensor* destination = destination_of(call);
  call.stack = {destination != nullptr ? destination->copy_(sums) : sums.to(self.scalar_type())};
}

}  // namespace

const Tensor* destination_of(const Rounded& call) {
  const int parameter = ops::returned_parameter(call.schema, call.schema.returns()[0]);
  return parameter >= 0 ? &call.stack[parameter].toTensor() : nullptr;
}

ops::Rounding wide_sums_by_index() { return {.applies = accumulates_narrow_rows, .call = accumulate_in_float}; }

ops::Rounding wide_sums_of_slices() { return {.applies = adds_narrow_slices_in_order, .call = add_slices_in_float}; }

ops::Rounding saturating_conversion() {
  return {.applies = converts_floats_on_device, .call = convert_with_saturation};
}

ops::Rounding product_with_reciprocal() { return {.applies = divides_by_number, .call = multiply_by_reciprocal}; }

ops::Rounding sum_with_wide_numbers() { return {.applies = adds_to_half, .call = add_in_float}; }

// The CPU also traps where the least integer is divided by -1. Dividing it by 1 gives the same wrapped results.
void divide_without_traps(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const Tensor dividend = (*stack)[0].toTensor();
  const Tensor divisor = (*stack)[1].toTensor();
  if (c10::isIntegralType(divisor.scalar_type(), /*includeBool=*/false) && (divisor <= 0).any().item<bool>()) {
    Tensor traps = divisor == 0;
    if (dividend.is_signed() && dividend.itemsize() >= 4 && divisor.is_signed()) {
      traps = traps | ((divisor == -1) & (dividend == (dividend.itemsize() == 4 ? INT32_MIN : INT64_MIN)));
    }
    if (traps.any().item<bool>()) {
      (*stack)[1] = at::where(traps, 1, divisor.to(at::result_type(dividend, divisor)));
    }
  }
  (ops::CpuKernel(handle))(*stack);
}

// Each multiple of the least integer that lcm can give wraps to that integer, so any other number but 0 will do.
void lcm_without_traps(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const Tensor self = (*stack)[0].toTensor();
  const Tensor other = (*stack)[1].toTensor();
  if (const ScalarType type = at::result_type(self, other); type == c10::kInt || type == c10::kLong) {
    if (const Tensor is_least = self.to(type) == (type == c10::kInt ? INT32_MIN : INT64_MIN);
        is_least.any().item<bool>()) {
      (*stack)[1] = at::where(is_least & (other.to(type) != 0), 1, other.to(type));
    }
  }
  (ops::CpuKernel(handle))(*stack);
}

}  // namespace keel::cuda
