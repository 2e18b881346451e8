// Convolution, normalisation, pooling and embedding. Where ATen has no real out form, the result is copied.

#include <ATen/ops/_adaptive_avg_pool2d_backward_cpu_dispatch.h>
#include <ATen/ops/adaptive_avg_pool2d_cpu_dispatch.h>
#include <ATen/ops/convolution_backward_native.h>
#include <ATen/ops/convolution_native.h>
#include <ATen/ops/embedding_dense_backward_cpu_dispatch.h>
#include <ATen/ops/index_select_cpu_dispatch.h>
#include <ATen/ops/max_pool2d_with_indices_backward_cpu_dispatch.h>
#include <ATen/ops/max_pool2d_with_indices_cpu_dispatch.h>
#include <ATen/ops/native_batch_norm_backward_cpu_dispatch.h>
#include <ATen/ops/native_batch_norm_cpu_dispatch.h>
#include <ATen/ops/native_layer_norm_backward_cpu_dispatch.h>
#include <ATen/ops/native_layer_norm_cpu_dispatch.h>

#include "bridge.h"

using namespace keel::kernels;

namespace {

void store_three(Bridge& t, std::array<Out, 3> outs, const std::tuple<at::Tensor, at::Tensor, at::Tensor>& results) {
  const std::array tensors{&std::get<0>(results), &std::get<1>(results), &std::get<2>(results)};
  for (size_t index = 0; index < outs.size(); ++index) {
    if (outs.at(index) != nullptr) {
      store(t(outs.at(index)), *tensors.at(index));
    }
  }
}

}  // namespace

diopiError_t diopiConvolution2d(Context /*context*/, Out out, In x, In weight, In bias, Sizes stride, Sizes padding,
                                Sizes dilation, int64_t groups) {
  return bridged([&](Bridge& t) {
    store(t(out), at::native::convolution(t(x), t(weight), t.optional(bias), t(stride), t(padding), t(dilation),
                                          /*transposed=*/false, {0, 0}, groups));
  });
}

diopiError_t diopiConvolution2dBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                        Sizes* bias_sizes, Sizes stride, Sizes padding, Sizes dilation,
                                        int64_t groups) {
  return bridged([&](Bridge& t) {
    const auto sizes = bias_sizes != nullptr ? at::OptionalIntArrayRef(t(*bias_sizes)) : std::nullopt;
    store_three(t, {dx, dweight, dbias},
                at::native::convolution_backward(t(dout), t(x), t(weight), sizes, t(stride), t(padding), t(dilation),
                                                 /*transposed=*/false, {0, 0}, groups,
                                                 {dx != nullptr, dweight != nullptr, dbias != nullptr}));
  });
}

diopiError_t diopiBatchNorm(Context /*context*/, Out out, Out mean, Out invstd, In x, In weight, In bias,
                            Out running_mean, Out running_var, bool training, double momentum, double eps) {
  return bridged([&](Bridge& t) {
    at::cpu::native_batch_norm_out(t(out), t(mean), t(invstd), t(x), t.optional(weight), t.optional(bias),
                                   t.optional(running_mean), t.optional(running_var), training, momentum, eps);
  });
}

diopiError_t diopiBatchNormBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                    In running_mean, In running_var, In mean, In invstd, bool training, double eps) {
  return bridged([&](Bridge& t) {
    store_three(
        t, {dx, dweight, dbias},
        at::cpu::native_batch_norm_backward(t(dout), t(x), t.optional(weight), t.optional(running_mean),
                                            t.optional(running_var), t.optional(mean), t.optional(invstd), training,
                                            eps, {dx != nullptr, dweight != nullptr, dbias != nullptr}));
  });
}

diopiError_t diopiLayerNorm(Context /*context*/, Out out, Out mean, Out invstd, In x, In weight, In bias, Sizes shape,
                            double eps) {
  return bridged([&](Bridge& t) {
    store_three(t, {out, mean, invstd},
                at::cpu::native_layer_norm(t(x), t(shape), t.optional(weight), t.optional(bias), eps));
  });
}

diopiError_t diopiLayerNormBackward(Context /*context*/, Out dx, Out dweight, Out dbias, In dout, In x, In weight,
                                    In bias, In mean, In invstd, Sizes shape) {
  return bridged([&](Bridge& t) {
    store_three(
        t, {dx, dweight, dbias},
        at::cpu::native_layer_norm_backward(t(dout), t(x), t(shape), t(mean), t(invstd), t.optional(weight),
                                            t.optional(bias), {dx != nullptr, dweight != nullptr, dbias != nullptr}));
  });
}

diopiError_t diopiMaxPool2dWithIndices(Context /*context*/, Out out, Out indices, In x, Sizes kernel, Sizes stride,
                                       Sizes padding, Sizes dilation, bool ceil_mode) {
  return bridged([&](Bridge& t) {
    at::cpu::max_pool2d_with_indices_out(t(out), t(indices), t(x), t(kernel), t(stride), t(padding), t(dilation),
                                         ceil_mode);
  });
}

diopiError_t diopiMaxPool2dBackward(Context /*context*/, Out dx, In dout, In x, Sizes kernel, Sizes stride,
                                    Sizes padding, Sizes dilation, bool ceil_mode, In indices) {
  return bridged([&](Bridge& t) {
    at::cpu::max_pool2d_with_indices_backward_out(t(dx), t(dout), t(x), t(kernel), t(stride), t(padding), t(dilation),
                                                  ceil_mode, t(indices));
  });
}

diopiError_t diopiAdaptiveAvgPool2d(Context /*context*/, Out out, In x, Sizes size) {
  return bridged([&](Bridge& t) { at::cpu::adaptive_avg_pool2d_out(t(out), t(x), t(size)); });
}

diopiError_t diopiAdaptiveAvgPool2dBackward(Context /*context*/, Out dx, In dout, In x) {
  return bridged([&](Bridge& t) { store(t(dx), at::cpu::_adaptive_avg_pool2d_backward(t(dout), t(x))); });
}

diopiError_t diopiEmbedding(Context /*context*/, Out out, In weight, In indices, int64_t /*padding_index*/,
                            bool /*scale_by_frequency*/, bool /*sparse*/) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(out);
    const at::Tensor& rows = t(indices);
    if (rows.dim() == 1) {
      at::cpu::index_select_out(result, t(weight), 0, rows);
    } else if (result.is_contiguous()) {
      at::Tensor flat = result.view({rows.numel(), result.size(-1)});
      at::cpu::index_select_out(flat, t(weight), 0, rows.flatten());
    } else {
      store(result, at::cpu::index_select(t(weight), 0, rows.flatten()));
    }
  });
}

diopiError_t diopiEmbeddingBackward(Context /*context*/, Out dweight, In dout, In indices, int64_t rows,
                                    int64_t padding_index, bool scale_by_frequency, bool /*sparse*/) {
  return bridged([&](Bridge& t) {
    store(t(dweight), at::cpu::embedding_dense_backward(t(dout), t(indices), rows, padding_index, scale_by_frequency));
  });
}
