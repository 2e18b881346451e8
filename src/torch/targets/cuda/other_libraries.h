#pragma once

// No library's compiled CUDA kernel is ever called.
namespace keel::cuda {

// This is for the kernels that will be registered from now on.
void divert_compiled_kernels();

void divert_loaded_kernels();

}  // namespace keel::cuda
