// Filling, copying and elementwise operators.

#include <ATen/core/IListRef.h>
#include <ATen/ops/add_cpu_dispatch.h>
#include <ATen/ops/addcdiv_cpu_dispatch.h>
#include <ATen/ops/addcmul_cpu_dispatch.h>
#include <ATen/ops/arange_cpu_dispatch.h>
#include <ATen/ops/cat_cpu_dispatch.h>
#include <ATen/ops/clamp_min_cpu_dispatch.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/div_cpu_dispatch.h>
#include <ATen/ops/fill_cpu_dispatch.h>
#include <ATen/ops/gelu_backward_cpu_dispatch.h>
#include <ATen/ops/gelu_cpu_dispatch.h>
#include <ATen/ops/lerp_cpu_dispatch.h>
#include <ATen/ops/masked_fill_cpu_dispatch.h>
#include <ATen/ops/mul_cpu_dispatch.h>
#include <ATen/ops/sqrt_cpu_dispatch.h>
#include <ATen/ops/sub_cpu_dispatch.h>
#include <ATen/ops/tanh_cpu_dispatch.h>
#include <ATen/ops/threshold_backward_cpu_dispatch.h>
#include <ATen/ops/tril_cpu_dispatch.h>

#include "bridge.h"

using namespace keel::kernels;

namespace {

std::optional<std::string_view> mode_of(diopiRoundMode_t rounding) {
  TORCH_CHECK(rounding >= RoundModeNone && rounding < RoundModeEND, "there is no rounding mode ",
              static_cast<int>(rounding));
  return rounding == RoundModeNone ? std::nullopt : std::optional(rounding == RoundModeTrunc ? "trunc" : "floor");
}

std::string_view or_none(const char* approximate) { return approximate != nullptr ? approximate : "none"; }

}  // namespace

diopiError_t diopiFill(Context /*context*/, Out x, Number value) {
  return bridged([&](Bridge& t) { at::cpu::fill_(t(x), t(value)); });
}

diopiError_t diopiCopyInp(Context /*context*/, In from, Out to) {
  return bridged([&](Bridge& t) { at::native::copy_(t(to), t(from)); });
}

diopiError_t diopiCastDtype(Context context, Out out, In x) { return diopiCopyInp(context, x, out); }

diopiError_t diopiCat(Context /*context*/, Out out, In* tensors, int64_t count, int64_t dim) {
  return bridged([&](Bridge& t) { at::cpu::cat_out(t(out), at::TensorList(t.list(tensors, count)), dim); });
}

diopiError_t diopiArange(Context /*context*/, Out out, Number start, Number end, Number step) {
  return bridged([&](Bridge& t) { at::cpu::arange_out(t(out), t(start), t(end), t(step)); });
}

diopiError_t diopiTril(Context /*context*/, Out out, In x, int64_t diagonal) {
  return bridged([&](Bridge& t) { at::cpu::tril_out(t(out), t(x), diagonal); });
}

diopiError_t diopiMaskedFillScalar(Context /*context*/, Out out, In x, In mask, Number value) {
  return bridged([&](Bridge& t) { at::cpu::masked_fill_(store(t(out), t(x)), t(mask), t(value)); });
}

diopiError_t diopiAdd(Context /*context*/, Out out, In x, In y, Number alpha) {
  return bridged([&](Bridge& t) { at::cpu::add_out(t(out), t(x), t(y), t(alpha)); });
}

diopiError_t diopiAddInp(Context /*context*/, Out x, In y, Number alpha) {
  return bridged([&](Bridge& t) { at::cpu::add_(t(x), t(y), t(alpha)); });
}

diopiError_t diopiAddScalar(Context /*context*/, Out out, In x, Number y, Number alpha) {
  return bridged([&](Bridge& t) { at::cpu::add_out(t(out), t(x), t.wrapped(y), t(alpha)); });
}

diopiError_t diopiSub(Context /*context*/, Out out, In x, In y, Number alpha) {
  return bridged([&](Bridge& t) { at::cpu::sub_out(t(out), t(x), t(y), t(alpha)); });
}

diopiError_t diopiMul(Context /*context*/, Out out, In x, In y) {
  return bridged([&](Bridge& t) { at::cpu::mul_out(t(out), t(x), t(y)); });
}

diopiError_t diopiMulScalar(Context /*context*/, Out out, In x, Number y) {
  return bridged([&](Bridge& t) { at::cpu::mul_out(t(out), t(x), t.wrapped(y)); });
}

diopiError_t diopiMulInpScalar(Context /*context*/, Out x, Number y) {
  return bridged([&](Bridge& t) { at::cpu::mul_(t(x), t.wrapped(y)); });
}

diopiError_t diopiDiv(Context /*context*/, Out out, In x, In y, diopiRoundMode_t rounding) {
  return bridged([&](Bridge& t) { at::cpu::div_out(t(out), t(x), t(y), mode_of(rounding)); });
}

diopiError_t diopiDivScalar(Context /*context*/, Out out, In x, Number y, diopiRoundMode_t rounding) {
  return bridged([&](Bridge& t) { at::cpu::div_out(t(out), t(x), t.wrapped(y), mode_of(rounding)); });
}

diopiError_t diopiSqrt(Context /*context*/, Out out, In x) {
  return bridged([&](Bridge& t) { at::cpu::sqrt_out(t(out), t(x)); });
}

diopiError_t diopiTanh(Context /*context*/, Out out, In x) {
  return bridged([&](Bridge& t) { at::cpu::tanh_out(t(out), t(x)); });
}

diopiError_t diopiRelu(Context /*context*/, Out out, In x) {
  return bridged([&](Bridge& t) { at::cpu::clamp_min_out(t(out), t(x), 0); });
}

diopiError_t diopiReluInp(Context /*context*/, Out x) {
  return bridged([&](Bridge& t) { at::cpu::clamp_min_(t(x), 0); });
}

diopiError_t diopiThresholdBackward(Context /*context*/, Out dx, In dout, In x, Number threshold) {
  return bridged([&](Bridge& t) { at::cpu::threshold_backward_out(t(dx), t(dout), t(x), t(threshold)); });
}

diopiError_t diopiGelu(Context /*context*/, Out out, In x, const char* approximate) {
  return bridged([&](Bridge& t) { at::cpu::gelu_out(t(out), t(x), or_none(approximate)); });
}

diopiError_t diopiGeluBackward(Context /*context*/, Out dx, In dout, In x, const char* approximate) {
  return bridged([&](Bridge& t) { at::cpu::gelu_backward_out(t(dx), t(dout), t(x), or_none(approximate)); });
}

diopiError_t diopiAddcmulInp(Context /*context*/, Out x, In a, In b, Number value) {
  return bridged([&](Bridge& t) { at::cpu::addcmul_(t(x), t(a), t(b), t(value)); });
}

diopiError_t diopiAddcdivInp(Context /*context*/, Out x, In a, In b, Number value) {
  return bridged([&](Bridge& t) { at::cpu::addcdiv_(t(x), t(a), t(b), t(value)); });
}

diopiError_t diopiLerpScalar(Context /*context*/, Out out, In x, In end, Number weight) {
  return bridged([&](Bridge& t) { at::cpu::lerp_out(t(out), t(x), t(end), t(weight)); });
}
