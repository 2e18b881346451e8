#include "core/refusal.h"

#include <ATen/detail/CUDAHooksInterface.h>

#include <map>

#include "core/target.h"
#include "runtime/words.h"

namespace keel {

const char* words_for(CudaError code) {
  static const std::map<int, const char*> words{{0, "no error"},
                                                {1, "invalid argument"},
                                                {2, "out of memory"},
                                                {3, "initialization error"},
                                                {9, "invalid configuration argument"},
                                                {13, "invalid device symbol"},
                                                {52, "__global__ function call is not configured"},
                                                {98, "invalid device function"},
                                                {101, "invalid device ordinal"},
                                                {209, "no kernel image is available for execution on the device"},
                                                {218, "a PTX JIT compilation failed"},
                                                {301, "file not found"},
                                                {400, "invalid resource handle"},
                                                {500, "named symbol not found"},
                                                {600, "device not ready"},
                                                {700, "an illegal memory access was encountered"},
                                                {701, "too many resources requested for launch"},
                                                {704, "peer access is already enabled"},
                                                {705, "peer access has not been enabled"},
                                                {710, "device-side assert triggered"},
                                                {712, "part or all of the requested memory range is already mapped"},
                                                {713, "pointer does not correspond to a registered memory region"},
                                                {716, "misaligned address"},
                                                {719, "unspecified launch failure"},
                                                {720, "too many blocks in cooperative launch"},
                                                {801, "operation not supported"},
                                                {900, "operation not permitted when stream is capturing"},
                                                {901, "operation failed due to a previous error during capture"}};
  const auto found = words.find(static_cast<int>(code));
  return found != words.end() ? found->second : "unknown error";
}

void reject(const std::exception_ptr& refusal) {
  if (target().rejects_misuse && !ChecksSuspended::active()) {
    std::rethrow_exception(refusal);
  }
}

std::exception_ptr cuda_error(CudaError code, std::string_view details) {
  // From CUDA 13 on, the runtime passes on the driver's code for a launch's wrong sizes.
  if (code == CudaError::kConfiguration && at::detail::getCUDAHooks().versionCUDART() >= 13000) {
    code = CudaError::kInvalidValue;
  }
  return accelerator_error(static_cast<int>(code),
                           c10::str("CUDA error: ", words_for(code), details.empty() ? "" : "\n", details));
}

std::exception_ptr accelerator_error(int code, const std::string& message) {
  return std::make_exception_ptr(c10::AcceleratorError({.function = "", .file = "", .line = 0}, code, message));
}

void alert_synchronizing() {
  if (const SyncDebugMode mode = g_sync_debug_mode; mode != SyncDebugMode::kOff && !ChecksSuspended::active())
      [[unlikely]] {
    TORCH_CHECK(mode != SyncDebugMode::kError, "called a synchronizing ", g_words.runtime, " operation");
    TORCH_WARN("called a synchronizing ", g_words.runtime, " operation");
  }
}

}  // namespace keel
