// Fourier transforms.

#include <bit>

#include "core/torch_version.h"
#include "execute/cpu_kernel.h"
#include "ops/family.h"
#include "ops/transforms_memory.h"

namespace keel::ops::transforms {
namespace {

// cuda/CuFFTPlanCache.h
void check_half_transform(const Call& call) {
  const at::Tensor& input = first_of(call);
  if (c10::toRealValueType(input.scalar_type()) != c10::kHalf || input.numel() == 0) {
    return;
  }
  c10::DimVector signal;
  for (const int64_t dim : call["dim"].toIntVector()) {
    signal.push_back(input.size(dim));
  }
  if (call["last_dim_size"].isInt()) {
    signal.back() = call["last_dim_size"].toInt();
  }
  TORCH_CHECK(
      std::ranges::all_of(signal, [](int64_t size) { return std::has_single_bit(static_cast<uint64_t>(size)); }),
      "cuFFT only supports dimensions whose sizes are powers of two when computing in half precision, but got a signal "
      "size of",
      c10::IntArrayRef(signal));
}

// The results of a bfloat16 transform are complex64.
void transform_bfloat16(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  (*stack)[0] = (*stack)[0].toTensor().to(c10::kFloat);
  (CpuKernel(handle))(*stack);
}

bool is_bfloat16_transform(Values arguments) {
  return release::kHasBfloat16Transforms && has_type<c10::kBFloat16>(arguments);
}

Define define_transform(std::string_view name, void (*temporaries)(Planner&)) {
  Define transform(name);
  return transform.traits(kMetaAsksDevice | (release::kHasExactMetaTransforms ? 0U : kMetaDiffers))
      .on(kCuda)
      .check(check_half_transform)
      .temporaries(temporaries)
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kComplexHalf>);
}

}  // namespace

void define() {
  define_transform("_fft_c2c", memory::complex_to_complex);
  define_transform("_fft_c2r", memory::complex_to_real);
  define_transform("_fft_r2c", memory::real_to_complex).substitute<transform_bfloat16>(is_bfloat16_transform);
}

}  // namespace keel::ops::transforms
