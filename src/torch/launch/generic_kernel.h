#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>

namespace keel::ops {

// What the dispatcher calls for an ATen operator that is launched through a plan.
struct GenericKernel {
  static GenericKernel of(const c10::OperatorHandle& handle);

  c10::KernelFunction function;
  std::optional<c10::impl::CppSignature> signature;  // The dispatcher checks it, if any, against the CPU's.
};

// This is the fallback for other libraries' operators.
void launch_foreign(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

}  // namespace keel::ops
