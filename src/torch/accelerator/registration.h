#pragma once

// What PyTorch asks of an accelerator apart from operators: a device guard, hooks, generators and a profiler.
//
// Ordering: activation calls check_can_register(), loads the backend, and then calls register_device(). That has to
// come before the process's first backward(), when autograd counts the devices.
// Lifetime: registrations last as long as the process, and cannot be undone.
// Failure: check_can_register() throws before anything has changed, so PyTorch is left as it was.
namespace keel {

// The versions that the CUDA target reports, in each library's own numbering. They are set at activation.
struct CudaVersions {
  int runtime;
  int cudnn;
};
inline CudaVersions g_cuda_versions{};

// Throws if it is too late for Keel to be PyTorch's accelerator.
void check_can_register();

// Makes Keel PyTorch's accelerator, once the backend is loaded.
void register_device();

void register_guard();
void register_hooks();
void register_profiler();
void register_profiler_stubs();

}  // namespace keel
