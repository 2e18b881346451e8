#pragma once

#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace keel::ops {

// The part of the caller's thread state that CPU kernels read.
struct KernelState {
  static KernelState of_caller();

  // Sets up a driver's thread, which has no state of its own to go back to.
  void apply_to_worker() const;

  bool operator==(const KernelState&) const = default;

  bool grad_mode = false;
  int threads = 0;
};

// Puts the calling thread in the state that a worker would be in: below autograd, autocast, Python and the profiler,
// and outside inference mode.
class KernelScope {
 public:
  KernelScope();

 private:
  explicit KernelScope(bool grad_mode);

  c10::InferenceMode inference_mode_{false};
  c10::AutoGradMode grad_mode_;
  c10::impl::ForceDispatchKeyGuard keys_;
  at::DisableRecordFunctionGuard unobserved_;
};

}  // namespace keel::ops
