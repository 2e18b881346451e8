// Operators that PyTorch expects an accelerator to have, answered with other operators.

#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/dot_native.h>
#include <ATen/ops/dot_ops.h>
#include <ATen/ops/native_dropout_native.h>
#include <ATen/ops/vdot_native.h>
#include <ATen/ops/vdot_ops.h>

#include "aten/registration.h"
#include "core/profile.h"
#include "launch/borrowed.h"
#include "launch/launch.h"

namespace keel::ops {
namespace {

// PyTorch gives these kernels a ZeroTensor as it is, without memory. The CPU's then only checks, and makes another.
template <class Product, at::Tensor (*on_cpu)(const at::Tensor&, const at::Tensor&)>
at::Tensor dot_product(const at::Tensor& self, const at::Tensor& other) {
  if (self._is_zerotensor() || other._is_zerotensor()) {
    return on_cpu(self, other);
  }
  static const auto* const op = new Operator(c10::Dispatcher::singleton().findSchemaOrThrow(Product::name, ""));
  Borrowed arguments(self, other);
  return std::move(launch(*op, arguments.values())[0]).toTensor();
}

}  // namespace

void register_composite_operators(torch::Library& aten) {
  if (!profile().is_cuda()) {
    // The CPU's choice reads only metadata, and leads to the CPU's fused kernel, which is launched like any other.
    at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(at::native::_fused_sdp_choice_cpp);
    aten.impl("_fused_sdp_choice", TORCH_FN(at::native::_fused_sdp_choice_cpp));
  }

  // It takes no generator, so launched whole it would draw from the CPU's. Its CPU kernel only calls other operators.
  aten.impl("native_dropout", TORCH_FN(at::native::native_dropout_cpu));

  aten.impl("dot", TORCH_FN((dot_product<at::_ops::dot, at::native::dot>)));
  aten.impl("vdot", TORCH_FN((dot_product<at::_ops::vdot, at::native::vdot>)));
}

}  // namespace keel::ops
