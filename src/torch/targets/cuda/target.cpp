#include "targets/cuda/target.h"

#include "core/refusal.h"
#include "core/torch_version.h"
#include "runtime/capture.h"
#include "runtime/visibility.h"
#include "targets/cuda/checks.h"
#include "targets/cuda/other_libraries.h"

namespace keel::targets {

Target cuda_device(const Gpu& gpu) {
  using enum c10::DispatchKey;
  return {.id = Target::kCuda,
          .name = "cuda",
          .words = {.runtime = "CUDA", .device = "GPU"},
          .type = c10::DeviceType::CUDA,
          .dense = CUDA,
          .autocast = AutocastCUDA,
          .nested = NestedTensorCUDA,
          .sparse = SparseCUDA,
          .compressed = SparseCsrCUDA,
          .quantized = QuantizedCUDA,
          .graph_registry_key = "CUDA",
          .kernel_call = "cudaLaunchKernel",
          .copy_call = "cudaMemcpyAsync",
          .is_a_chip = true,
          .memory = gpu.memory,
          .parse_visibility = visible_devices,
          .counts_runtime_memory = true,
          .rejects_misuse = true,
          .has_device_asserts = true,
          .has_cpu_fallback = false,
          .reports_unwritten = true,
          .checks_pinning = release::kChecksPinningInCaptures,
          .gpu = gpu,
          .finish_activation = [] {
            Capture::make_error = accelerator_error;
            cuda::add_general_checks();
            cuda::divert_loaded_kernels();
          }};
}

}  // namespace keel::targets
