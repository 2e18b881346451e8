// Reductions and products of matrices.

#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/argmax_cpu_dispatch.h>
#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/linear_native.h>
#include <ATen/ops/matmul_native.h>
#include <ATen/ops/mean_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>
#include <ATen/ops/sum_cpu_dispatch.h>

#include "bridge.h"

using namespace keel::kernels;

namespace {

at::Tensor as_rows(const at::Tensor& tensor) { return tensor.dim() == 1 ? tensor.unsqueeze(0) : tensor.flatten(0, -2); }

}  // namespace

diopiError_t diopiSum(Context /*context*/, Out out, In x, Sizes dims) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::sum_out(result, input, t(dims), result.dim() == input.dim(), result.scalar_type());
  });
}

diopiError_t diopiMean(Context /*context*/, Out out, In x, Sizes dims) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& input = t(x);
    at::cpu::mean_out(result, input, t(dims), result.dim() == input.dim(), result.scalar_type());
  });
}

diopiError_t diopiArgmax(Context /*context*/, Out out, In x, const int64_t* dim, bool keepdim) {
  return bridged([&](Bridge& t) {
    at::cpu::argmax_out(t(out), t(x), dim != nullptr ? std::optional(*dim) : std::nullopt, keepdim);
  });
}

diopiError_t diopiMm(Context /*context*/, Out out, In a, In b) {
  return bridged([&](Bridge& t) { at::cpu::mm_out(t(out), t(a), t(b)); });
}

diopiError_t diopiBmm(Context /*context*/, Out out, In a, In b) {
  return bridged([&](Bridge& t) { at::cpu::bmm_out(t(out), t(a), t(b)); });
}

diopiError_t diopiMatmul(Context /*context*/, Out out, In a, In b) {
  return bridged([&](Bridge& t) { at::native::matmul_out(t(a), t(b), t(out)); });
}

diopiError_t diopiAddmm(Context /*context*/, Out out, In x, In a, In b, Number beta, Number alpha) {
  return bridged([&](Bridge& t) { at::cpu::addmm_out(t(out), t(x), t(a), t(b), t(beta), t(alpha)); });
}

diopiError_t diopiLinear(Context /*context*/, Out out, In x, In weight, In bias) {
  return bridged([&](Bridge& t) { at::native::linear_out(t(x), t(weight), t.optional(bias), t(out)); });
}

diopiError_t diopiLinearBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight) {
  return bridged([&](Bridge& t) {
    const at::Tensor& gradient = t(dout);
    if (dx != nullptr) {
      at::native::matmul_out(gradient, t(weight), t(dx));
    }
    if (dweight != nullptr) {
      at::cpu::mm_out(t(dweight), as_rows(gradient).t(), as_rows(t(x)));
    }
    if (dbias != nullptr) {
      at::cpu::sum_out(t(dbias), as_rows(gradient), 0);
    }
  });
}
