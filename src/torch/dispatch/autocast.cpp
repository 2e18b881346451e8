// Autocast, with PyTorch's own wrappers and CUDA's lists of operators.

#include <ATen/autocast_mode.h>

#include "dispatch/registration.h"

namespace keel::ops {
namespace {

void refuse_binary_cross_entropy(const c10::OperatorHandle& /*handle*/, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK(false,
              "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast. Use "
              "binary_cross_entropy_with_logits or BCEWithLogitsLoss on the values before the sigmoid.");
}

}  // namespace

// The macros expect a library named `m`, and ATen's names in scope.
void register_autocast(torch::Library& m) {
  using namespace at;

#define KEEL_LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define KEEL_FLOAT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define KEEL_FLOAT_RESULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define KEEL_PROMOTE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)

  AT_FORALL_LOWER_PRECISION_FP(KEEL_LOWER_PRECISION)
  AT_FORALL_FP32(KEEL_FLOAT)
  AT_FORALL_FP32_SET_OPT_DTYPE(KEEL_FLOAT_RESULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(KEEL_PROMOTE)

  m.impl("binary_cross_entropy", torch::CppFunction::makeFromBoxedFunction<refuse_binary_cross_entropy>());
}

}  // namespace keel::ops
