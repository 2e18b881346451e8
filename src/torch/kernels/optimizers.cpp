// Optimizers' steps, as torch.optim takes them.

#include <ATen/ops/maximum_cpu_dispatch.h>
#include <cmath>

#include "bridge.h"

using namespace keel::kernels;

namespace {

struct AdamState {
  Out parameter;
  Out average;
  Out square;
  Out max_square;  // Null without AMSGrad.
};

struct AdamRates {
  double lr;
  double beta1;
  double beta2;
  double eps;
};

void adam(Bridge& t, const AdamState& state, const at::Tensor& gradient, const AdamRates& rates, int64_t step) {
  TORCH_CHECK(step >= 1, "steps count from 1, but this is step ", step);
  const at::Tensor& average = t(state.average).lerp_(gradient, 1 - rates.beta1);
  at::Tensor square = t(state.square).mul_(rates.beta2).addcmul_(gradient, gradient, 1 - rates.beta2);
  if (state.max_square != nullptr) {
    at::Tensor& most = t(state.max_square);
    square = at::cpu::maximum_out(most, most, square);
  }
  const at::Tensor divisor = square.sqrt().div_(std::sqrt(1 - std::pow(rates.beta2, step))).add_(rates.eps);
  t(state.parameter).addcdiv_(average, divisor, -rates.lr / (1 - std::pow(rates.beta1, step)));
}

at::Tensor decayed(const at::Tensor& gradient, const at::Tensor& parameter, double decay) {
  return decay != 0 ? gradient.add(parameter, decay) : gradient;
}

}  // namespace

diopiError_t diopiSgd(Context /*context*/, Out parameter, Out gradient, Out velocity, double lr, double momentum,
                      double dampening, double decay, bool nesterov) {
  return bridged([&](Bridge& t) {
    at::Tensor step = decayed(t(gradient), t(parameter), decay);
    if (momentum != 0) {
      const at::Tensor& kept = t(velocity).mul_(momentum).add_(step, 1 - dampening);
      step = nesterov ? step.add(kept, momentum) : kept;
    }
    t(parameter).add_(step, -lr);
  });
}

diopiError_t diopiAdam(Context /*context*/, Out parameter, In gradient, Out average, Out square, Out max_square,
                       float lr, float beta1, float beta2, float eps, float decay, int64_t step, bool amsgrad) {
  return bridged([&](Bridge& t) {
    adam(t,
         {.parameter = parameter, .average = average, .square = square, .max_square = amsgrad ? max_square : nullptr},
         decayed(t(gradient), t(parameter), decay), {.lr = lr, .beta1 = beta1, .beta2 = beta2, .eps = eps}, step);
  });
}

diopiError_t diopiAdamW(Context /*context*/, Out parameter, In gradient, Out average, Out square, Out max_square,
                        float lr, float beta1, float beta2, float eps, float decay, int64_t step, bool amsgrad) {
  return bridged([&](Bridge& t) {
    t(parameter).mul_(1 - (double{lr} * decay));
    adam(t,
         {.parameter = parameter, .average = average, .square = square, .max_square = amsgrad ? max_square : nullptr},
         t(gradient), {.lr = lr, .beta1 = beta1, .beta2 = beta2, .eps = eps}, step);
  });
}
