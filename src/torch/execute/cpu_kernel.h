#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include "core/thread_flag.h"
#include "plan/definition.h"
#include "plan/kernel_state.h"

// The one way in which Keel calls a CPU kernel, and the state of the thread that does.
namespace keel::ops {

// An operator's CPU kernel, or the substitute that its arguments call for.
class CpuKernel {
 public:
  CpuKernel(const c10::OperatorHandle& handle, Values arguments, c10::DispatchKey key = c10::DispatchKey::CPU)
      : handle_(handle),
        substitute_(key == c10::DispatchKey::CPU ? find_substitute(handle, arguments) : nullptr),
        keys_(key) {}

  // This ignores substitutes, so that a substitute can call the real kernel.
  explicit CpuKernel(c10::OperatorHandle handle) : handle_(std::move(handle)) {}

  const c10::FunctionSchema& schema() const { return handle_.schema(); }

  // The stack holds CPU tensors, and is left with the results.
  void operator()(torch::jit::Stack& stack) const {
    substitute_ != nullptr ? substitute_->kernel.callBoxed(handle_, keys_, &stack)
                           : handle_.redispatchBoxed(keys_, &stack);
  }

 private:
  c10::OperatorHandle handle_;
  const Substitute* substitute_ = nullptr;
  c10::DispatchKeySet keys_{c10::DispatchKey::CPU};
};

// While one exists, its thread is running a CPU kernel for Keel, and a dry run lets the calls inside it pass.
using InsideKernel = ThreadFlag<struct InsideKernelTag>;

// Gives a driver's thread the state that its caller had at a launch. The thread has none of its own to go back to.
void become_worker(const KernelState& state);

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
  InsideKernel inside_;
};

}  // namespace keel::ops
