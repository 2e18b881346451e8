#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

// The dispatcher's own record of an operator's kernels, which it has no public way to show.
namespace keel::ops {

// The first is in force, and the next takes over when it is unregistered.
using Kernels = std::list<c10::impl::AnnotatedKernel>;

// The operator must have a kernel for that very key. Call refresh_kernels() after changing the list.
Kernels& kernels_for(const c10::OperatorHandle& handle, c10::DispatchKey key);
void refresh_kernels(const c10::OperatorHandle& handle, c10::DispatchKey key);

bool is_python(const c10::KernelFunction& kernel);

}  // namespace keel::ops
