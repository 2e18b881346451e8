// Functions of single elements.

#include <ATen/ops/empty.h>

#include "core/torch_version.h"
#include "execute/cpu_kernel.h"
#include "ops/family.h"

namespace keel::ops::elementwise {
namespace {

// cuda/PointwiseOpsKernel.cu
void check_addcmul(const Call& call) {
  TORCH_CHECK(std::ranges::count_if(call.operands(), &Call::Operand::by_value) < 2,
              "Trying to pass too many CPU scalars to non-CPU kernel!");
  TORCH_CHECK(first_of(call).dim() != 0 || !is_on_cpu(call, "self"),
              "CPU Scalar support for self argument is not supported when calling addcmul on CUDA tensors.");
  TORCH_CHECK(!is_on_cpu(call, "tensor1") || tensor_of(call, "tensor1").dim() != 0,
              "CPU Scalar support for tensor1 argument is not supported when calling addcmul on CUDA tensors. However, "
              "CPU Scalar support for tensor2 is supported, please swap your tensor1 and tensor2 terms.");
}

// cuda/UnaryComplexKernels.cu refuses these types in older releases.
void check_angle(const Call& call) {
  const ScalarType type = first_of(call).scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(release::kHasHalfAngle || (type != c10::kHalf && type != c10::kBFloat16),
                              "\"angle_cuda\" not implemented for '", type, "'");
}

// cuda/FillKernel.cu. The CPU checks this too, except for a single element.
void check_filling(const Call& call) {
  const c10::ScalarType type = first_of(call).scalar_type();
  if (call["value"].isScalar() && first_of(call).numel() == 1 && (type == c10::kHalf || type == c10::kBFloat16)) {
    const double size = std::abs(call["value"].toScalar().toComplexDouble().real());
    const double most = type == c10::kHalf ? 65504 : static_cast<double>(std::numeric_limits<c10::BFloat16>::max());
    TORCH_CHECK(!std::isfinite(size) || size <= most, "value cannot be converted to type c10::", type,
                " without overflow");
  }
}

bool has_cpu_scalar(const Call& call) { return std::ranges::any_of(call.operands(), &Call::Operand::by_value); }

// TensorCompare.cpp converts both sides first.
void where(Planner& planner) {
  const std::array sides{planner.to(planner["self"], planner.output().dtype),
                         planner.to(planner["other"], planner.output().dtype)};
  planner.results();
}

// CUDA's backward pass computes again what the CPU's keeps in a buffer.
void log_sigmoid(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (CpuKernel(handle))(*stack);
  (*stack)[1] = at::empty({0}, (*stack)[0].toTensor().options());
}

void log_sigmoid_backward(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (*stack)[2] = (*stack)[1].toTensor().abs().neg_().exp_();
  (CpuKernel(handle))(*stack);
}

bool divides_integers(Values arguments) { return takes_integers(arguments) && arguments[1].isTensor(); }

}  // namespace

void define() {
  Define("fill_").traits(kElementwise | kOverwrites | kFills).on(kCuda).check(check_filling);
  // TensorCompare.cpp uploads an operand that is a CPU scalar.
  Define("where")
      .traits(kElementwise | kMoves)
      .on(kCuda)
      .waits(CheckResult::kBefore, has_cpu_scalar)
      .temporaries(where, "self self_out");
  Define("complex hardswish hardswish_backward hardtanh_backward polar").traits(kElementwise);
  Define("floor_divide floor_divide_")
      .traits(kElementwise)
      .on(kCuda)
      .substitute<divide_without_traps>(divides_integers);
  Define("hardtanh nan_to_num").traits(kLikeSelf);
  Define("zero_").traits(kOverwrites | kFills);
  Define("log_sigmoid_forward")
      .traits(kMetaAsksDevice | kMetaNeedsPlain)
      .on(kCuda)
      .substitute<log_sigmoid>(for_all_calls, "default");
  Define("glu_backward").cost(one_pass<Pass::kStrided>).traits(kMetaNeedsPlain);
  Define("ldexp ldexp_").traits(kRunsWhole);
  Define("addcmul addcmul_").on(kCuda).check(check_addcmul);
  // cuda/Lerp.cu takes no CPU scalar for these operands.
  Define("lerp lerp_")
      .on(kCuda)
      .check(no_cpu_scalars({"self", "end"}))
      .substitute<in_wider_type>(has_type<c10::kComplexHalf>);
  // PointwiseOps.cpp takes no CPU scalar for these operands.
  Define("addcdiv addcdiv_").on(kCuda).check(no_cpu_scalars({"self", "tensor1", "tensor2"}));
  Define("angle").on(kCuda).check(check_angle).substitute<in_wider_type>(has_type<c10::kComplexHalf>);
  Define("log_sigmoid_backward").on(kCuda).substitute<log_sigmoid_backward>(for_all_calls);
  Define(
      "acos acos_ acosh acosh_ asin asin_ asinh asinh_ atan atan_ atanh atanh_ cos cos_ cosh cosh_ exp exp_ "
      "log log_ logaddexp pow pow_ rsqrt rsqrt_ sigmoid sigmoid_ sigmoid_backward sin sin_ sinh sinh_ sqrt "
      "sqrt_ tan tan_ tanh tanh_ tanh_backward")
      .on(kCuda)
      .substitute<in_wider_type>(has_type<c10::kComplexHalf>);
  Define("add add_ sub sub_").on(kCuda).rounds(sum_with_wide_numbers());
  Define("div")
      .on(kCuda)
      .rounds(product_with_reciprocal())
      .substitute<in_wider_type>(has_type<c10::kComplexHalf>)
      .substitute<divide_without_traps>(
          [](Values arguments) { return divides_integers(arguments) && arguments[2].isString(); },
          "Tensor_mode out_mode");
  Define("div_")
      .on(kCuda)
      .rounds(product_with_reciprocal())
      .substitute<in_wider_type>(has_type<c10::kComplexHalf>)
      .substitute<divide_without_traps>(
          [](Values arguments) { return divides_integers(arguments) && arguments[2].isString(); }, "Tensor_mode");
  Define("abs").on_chips().substitute<count_as_doubles>(has_type<c10::kBool>, "out");
  Define("fmod fmod_ remainder remainder_").on(kCuda).substitute<divide_without_traps>(divides_integers);
  Define("lcm lcm_").on(kCuda).substitute<lcm_without_traps>(takes_integers);
  Define("_prelu_kernel _prelu_kernel_backward glu").cost(one_pass<Pass::kStrided>);
}

}  // namespace keel::ops::elementwise
