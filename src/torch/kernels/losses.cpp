// Softmax and the losses.

#include <ATen/TensorOperators.h>
#include <ATen/ops/_log_softmax_backward_data_cpu_dispatch.h>
#include <ATen/ops/_log_softmax_cpu_dispatch.h>
#include <ATen/ops/_softmax_backward_data_cpu_dispatch.h>
#include <ATen/ops/_softmax_cpu_dispatch.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/nll_loss_backward_cpu_dispatch.h>
#include <ATen/ops/nll_loss_forward_cpu_dispatch.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/ones.h>

#include "bridge.h"

using namespace keel::kernels;

namespace {

// ATen's kernels take at most two dimensions, with the classes last.
at::Tensor with_classes_last(const at::Tensor& x) { return x.dim() > 2 ? x.movedim(1, -1).flatten(0, -2) : x; }

void nll_loss(at::Tensor& out, at::Tensor& total, const at::Tensor& x, const at::Tensor& target,
              const std::optional<at::Tensor>& weight, int64_t reduction, int64_t ignore_index) {
  if (x.dim() <= 2 && total.defined() && total.dim() == 0) {
    at::cpu::nll_loss_forward_out(out, total, x, target, weight, reduction, ignore_index);
    return;
  }
  const auto [loss, sum] = at::cpu::nll_loss_forward(with_classes_last(x), x.dim() > 2 ? target.flatten() : target,
                                                     weight, reduction, ignore_index);
  store(out, loss);
  if (total.defined()) {
    store(total, sum);
  }
}

void nll_loss_backward(at::Tensor& dx, const at::Tensor& dout, const at::Tensor& x, const at::Tensor& target,
                       const std::optional<at::Tensor>& weight, const at::Tensor& total, int64_t reduction,
                       int64_t ignore_index) {
  if (x.dim() <= 2) {
    at::cpu::nll_loss_backward_out(dx, dout, x, target, weight, reduction, ignore_index, total);
    return;
  }
  at::Tensor classes_last = dx.movedim(1, -1);
  store(classes_last, at::cpu::nll_loss_backward(dout.flatten(), with_classes_last(x), target.flatten(), weight,
                                                 reduction, ignore_index, total));
}

// What a mean divides by.
at::Tensor total_weight_of(const at::Tensor& x, const at::Tensor& target, const std::optional<at::Tensor>& weight,
                           int64_t ignore_index) {
  const at::Tensor counted = target != ignore_index;
  return (weight ? weight->take(target * counted) * counted : counted).sum(x.scalar_type());
}

// Each item's loss is minus the sum over the classes of share * log_softmax(x), whichever kind its target is.
at::Tensor cross_entropy_gradient(const at::Tensor& dout, const at::Tensor& x, const at::Tensor& target,
                                  const std::optional<at::Tensor>& weight, int64_t reduction, int64_t ignore_index,
                                  double smoothing) {
  const int64_t dim = x.dim() > 1 ? 1 : 0;
  const int64_t classes = x.size(dim);
  const bool soft = target.is_floating_point();
  const at::Tensor counted = soft ? at::ones({}, at::kBool) : target != ignore_index;
  at::Tensor share = soft ? target.movedim(dim, -1) : at::one_hot(target * counted, classes).to(x.scalar_type());
  share = ((share * (1 - smoothing)) + (smoothing / static_cast<double>(classes))) * counted.unsqueeze(-1);
  share = weight ? share * *weight : share;
  at::Tensor scale = reduction == ReductionNone ? dout.unsqueeze(-1) : dout;
  if (reduction == ReductionMean) {
    scale = soft ? scale / (x.numel() / classes) : scale / total_weight_of(x, target, weight, ignore_index);
  }
  return (((x.movedim(dim, -1).softmax(-1) * share.sum(-1, /*keepdim=*/true)) - share) * scale).movedim(-1, dim);
}

}  // namespace

diopiError_t diopiSoftmax(Context /*context*/, Out out, In x, int64_t dim) {
  return bridged([&](Bridge& t) { at::cpu::_softmax_out(t(out), t(x), dim, /*half_to_float=*/false); });
}

diopiError_t diopiLogSoftmax(Context /*context*/, Out out, In x, int64_t dim) {
  return bridged([&](Bridge& t) { at::cpu::_log_softmax_out(t(out), t(x), dim, /*half_to_float=*/false); });
}

diopiError_t diopiSoftmaxBackward(Context /*context*/, Out dx, In dout, In out, int64_t dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(dx);
    at::cpu::_softmax_backward_data_out(result, t(dout), t(out), dim, result.scalar_type());
  });
}

diopiError_t diopiLogSoftmaxBackward(Context /*context*/, Out dx, In dout, In out, int64_t dim) {
  return bridged([&](Bridge& t) {
    at::Tensor& result = t(dx);
    at::cpu::_log_softmax_backward_data_out(result, t(dout), t(out), dim, result.scalar_type());
  });
}

diopiError_t diopiNLLLoss(Context /*context*/, Out out, In x, In target, In weight, diopiReduction_t reduction,
                          int64_t ignore_index) {
  return bridged([&](Bridge& t) {
    at::Tensor no_total;
    nll_loss(t(out), no_total, t(x), t(target), t.optional(weight), reduction, ignore_index);
  });
}

diopiError_t diopiNLLLossBackward(Context /*context*/, Out dx, In dout, In x, In target, In weight,
                                  diopiReduction_t reduction, int64_t ignore_index) {
  return bridged([&](Bridge& t) {
    const at::Tensor total = total_weight_of(t(x), t(target), t.optional(weight), ignore_index);
    nll_loss_backward(t(dx), t(dout), t(x), t(target), t.optional(weight), total, reduction, ignore_index);
  });
}

diopiError_t diopiNLLLossV2(Context /*context*/, Out out, Out total_weight, In x, In target, In weight,
                            diopiReduction_t reduction, int64_t ignore_index) {
  return bridged([&](Bridge& t) {
    nll_loss(t(out), t(total_weight), t(x), t(target), t.optional(weight), reduction, ignore_index);
  });
}

diopiError_t diopiNLLLossV2Backward(Context /*context*/, Out dx, In dout, In x, In target, In weight, In total_weight,
                                    diopiReduction_t reduction, int64_t ignore_index) {
  return bridged([&](Bridge& t) {
    nll_loss_backward(t(dx), t(dout), t(x), t(target), t.optional(weight), t(total_weight), reduction, ignore_index);
  });
}

diopiError_t diopiCrossEntropyLoss(Context /*context*/, Out out, In x, In target, In weight, diopiReduction_t reduction,
                                   int64_t ignore_index, double smoothing) {
  return bridged([&](Bridge& t) {
    store(t(out), at::cross_entropy_loss(t(x), t(target), t.optional(weight), reduction, ignore_index, smoothing));
  });
}

diopiError_t diopiCrossEntropyLossBackward(Context /*context*/, Out dx, In dout, In x, In target, In weight,
                                           diopiReduction_t reduction, int64_t ignore_index, double smoothing) {
  return bridged([&](Bridge& t) {
    store(t(dx),
          cross_entropy_gradient(t(dout), t(x), t(target), t.optional(weight), reduction, ignore_index, smoothing));
  });
}
