// Random numbers.

#include <ATen/ops/bernoulli_cpu_dispatch.h>
#include <ATen/ops/mul_cpu_dispatch.h>
#include <ATen/ops/normal_cpu_dispatch.h>
#include <ATen/ops/uniform_cpu_dispatch.h>

#include "bridge.h"

using namespace keel::kernels;

diopiError_t diopiDropout(Context /*context*/, Out out, Out mask, In x, double p, bool training,
                          diopiGeneratorHandle_t generator) {
  return bridged([&](Bridge& t) {
    TORCH_CHECK(p >= 0 && p <= 1, "the probability of dropping must be between 0 and 1, but is ", p);
    if (!training) {
      store(t(out), t(x));
      return;
    }
    at::cpu::mul_out(t(out), t(x), at::cpu::bernoulli_(t(mask), 1 - p, t(generator))).mul_(p < 1 ? 1 / (1 - p) : 0);
  });
}

diopiError_t diopiNormalInp(Context /*context*/, Out x, double mean, double deviation,
                            diopiGeneratorHandle_t generator) {
  return bridged([&](Bridge& t) { at::cpu::normal_(t(x), mean, deviation, t(generator)); });
}

diopiError_t diopiUniformInp(Context /*context*/, Out x, double from, double to, diopiGeneratorHandle_t generator) {
  return bridged([&](Bridge& t) { at::cpu::uniform_(t(x), from, to, t(generator)); });
}
