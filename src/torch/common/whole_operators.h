#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Reduction.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/ones.h>

#include <cmath>

// This folder is headers that both Keel and its bundled kernel library use, so that the two compute the same. This one
// has what DIOPI does in one function and PyTorch in several operators, which Keel runs if a library declines a call.
//
// Ordering: the functions take CPU tensors, and have finished when they return.
// Lifetime: they write to the tensors that they are given, and keep none.
// Failure: ATen's exceptions pass through.
namespace keel::whole {

using In = const at::Tensor&;
using Out = const at::Tensor&;
using Maybe = const std::optional<at::Tensor>&;

inline at::Tensor as_rows(In tensor) { return tensor.unsqueeze(0).flatten(0, -2); }

inline void linear(In x, In weight, Maybe bias, Out out) { out.copy_(at::linear(x, weight, bias)); }

inline void linear_backward(In dout, In x, In weight, Maybe /*bias*/, Maybe dx, Maybe dweight, Maybe dbias) {
  if (dx) {
    dx->copy_(dout.matmul(weight));
  }
  if (dweight) {
    dweight->copy_(as_rows(dout).t().mm(as_rows(x)));
  }
  if (dbias) {
    dbias->copy_(as_rows(dout).sum(0));
  }
}

inline void matmul(In a, In b, Out out) { out.copy_(a.matmul(b)); }

inline void matmul_backward(In dout, In a, In b, Maybe da, Maybe db) {
  const at::Tensor left = a.dim() == 1 ? a.unsqueeze(0) : a;
  const at::Tensor right = b.dim() == 1 ? b.unsqueeze(1) : b;
  at::Tensor gradient = b.dim() == 1 ? dout.unsqueeze(-1) : dout;
  gradient = a.dim() == 1 ? gradient.unsqueeze(-2) : gradient;
  if (da) {
    da->copy_(gradient.matmul(right.mT()).sum_to_size(left.sizes()).reshape(a.sizes()));
  }
  if (db) {
    const at::Tensor product = right.dim() == 2 ? as_rows(left).t().mm(as_rows(gradient)) : left.mT().matmul(gradient);
    db->copy_(product.sum_to_size(right.sizes()).reshape(b.sizes()));
  }
}

// Returns what a mean loss divides by.
inline at::Tensor total_weight_of(const at::Tensor& x, const at::Tensor& target,
                                  const std::optional<at::Tensor>& weight, int64_t ignore_index) {
  const at::Tensor counted = target != ignore_index;
  return (weight && weight->numel() != 0 ? weight->take(target * counted) * counted : counted).sum(x.scalar_type());
}

// Each item's loss is minus the sum over the classes of share * log_softmax(x), whichever kind its target is.
inline at::Tensor cross_entropy_gradient(const at::Tensor& dout, const at::Tensor& x, const at::Tensor& target,
                                         const std::optional<at::Tensor>& weight, int64_t reduction,
                                         int64_t ignore_index, double smoothing) {
  if (x.numel() == 0) {
    return x;
  }
  smoothing = std::max(smoothing, 0.0);  // PyTorch ignores a negative one.
  const int64_t dim = x.dim() > 1 ? 1 : 0;
  const int64_t classes = x.size(dim);
  const bool soft = target.is_floating_point();
  const at::Tensor counted = soft ? at::ones({}, at::kBool) : target != ignore_index;
  at::Tensor share = soft ? target.movedim(dim, -1) : at::one_hot(target * counted, classes).to(x.scalar_type());
  share = ((share * (1 - smoothing)) + (smoothing / static_cast<double>(classes))) * counted.unsqueeze(-1);
  share = weight ? share * *weight : share;
  at::Tensor scale = reduction == at::Reduction::None ? dout.unsqueeze(-1) : dout;
  if (reduction == at::Reduction::Mean) {
    scale = soft ? scale / (x.numel() / classes) : scale / total_weight_of(x, target, weight, ignore_index);
  }
  const at::Tensor gradient = ((x.movedim(dim, -1).softmax(-1) * share.sum(-1, /*keepdim=*/true)) - share) * scale;
  return gradient.masked_fill(counted.logical_not().unsqueeze(-1), 0).movedim(-1, dim);
}

inline void cross_entropy(In x, In target, Maybe weight, int64_t reduction, int64_t ignore_index, double smoothing,
                          Out out) {
  out.copy_(at::cross_entropy_loss(x, target, weight, reduction, ignore_index, smoothing));
}

inline void cross_entropy_backward(In dout, In x, In target, Maybe weight, int64_t reduction, int64_t ignore_index,
                                   double smoothing, Out dx) {
  dx.copy_(cross_entropy_gradient(dout, x, target, weight, reduction, ignore_index, smoothing));
}

inline void bce_with_logits(In x, In target, Maybe weight, Maybe positive_weight, int64_t reduction, Out out) {
  out.copy_(at::binary_cross_entropy_with_logits(x, target, weight, positive_weight, reduction));
}

inline void bce_with_logits_backward(In dout, In x, In target, Maybe weight, Maybe positive_weight, int64_t reduction,
                                     Out dx) {
  const at::Tensor positive = positive_weight ? target * *positive_weight : target;
  const at::Tensor gradient = (((positive + 1 - target) * x.sigmoid()) - positive) * (weight ? dout * *weight : dout);
  dx.copy_(reduction == at::Reduction::Mean ? gradient / x.numel() : gradient);
}

inline void dropout(In x, double p, std::optional<at::Generator> generator, Out out, Out mask) {
  out.copy_(x).mul_(mask.bernoulli_(1 - p, std::move(generator))).mul_(p < 1 ? 1 / (1 - p) : 0);
}

// The optimizers take their steps as torch.optim's do.

inline at::Tensor decayed(In gradient, In parameter, double decay) {
  return decay != 0 ? gradient.add(parameter, decay) : gradient;
}

inline void sgd(Out parameter, In gradient, Maybe velocity, double lr, double momentum, double dampening, double decay,
                bool nesterov) {
  at::Tensor step = decayed(gradient, parameter, decay);
  if (momentum != 0) {
    In kept = velocity ? velocity->mul_(momentum).add_(step, 1 - dampening) : step;
    step = nesterov ? step.add(kept, momentum) : kept;
  }
  parameter.add_(step, -lr);
}

template <bool decouples>
void adam(Out parameter, In gradient, Out average, Out square, Maybe max_square, double lr, double beta1, double beta2,
          double eps, double decay, const at::Scalar& step, bool amsgrad) {
  const double count = step.toDouble();
  TORCH_CHECK(count >= 1, "steps count from 1, but this is step ", count);
  const at::Tensor slope = decouples ? gradient : decayed(gradient, parameter, decay);
  if (decouples) {
    parameter.mul_(1 - (lr * decay));
  }
  average.lerp_(slope, 1 - beta1);
  square.mul_(beta2).addcmul_(slope, slope, 1 - beta2);
  In most = amsgrad ? max_square.value().copy_(at::maximum(max_square.value(), square)) : square;
  parameter.addcdiv_(average, most.sqrt().div_(std::sqrt(1 - std::pow(beta2, count))).add_(eps),
                     -lr / (1 - std::pow(beta1, count)));
}

inline void rmsprop(Out parameter, In gradient, Out square, Maybe average, Maybe velocity, double lr, double alpha,
                    double eps, double decay, double momentum, bool centered) {
  const at::Tensor slope = decayed(gradient, parameter, decay);
  at::Tensor spread = square.mul_(alpha).addcmul_(slope, slope, 1 - alpha);
  if (centered) {
    In mean = average.value().lerp_(slope, 1 - alpha);
    spread = spread.addcmul(mean, mean, -1);
  }
  const at::Tensor divisor = spread.sqrt().add_(eps);
  momentum > 0 ? parameter.add_(velocity.value().mul_(momentum).addcdiv_(slope, divisor), -lr)
               : parameter.addcdiv_(slope, divisor, -lr);
}

inline void adadelta(Out parameter, In gradient, Out square, Out changes, double lr, double rho, double eps,
                     double decay) {
  const at::Tensor slope = decayed(gradient, parameter, decay);
  square.mul_(rho).addcmul_(slope, slope, 1 - rho);
  const at::Tensor change = changes.add(eps).sqrt_().div_(square.add(eps).sqrt_()).mul_(slope);
  changes.mul_(rho).addcmul_(change, change, 1 - rho);
  parameter.add_(change, -lr);
}

}  // namespace keel::whole
