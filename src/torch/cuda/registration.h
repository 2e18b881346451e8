#pragma once

#include <torch/library.h>

// What CUDA's kernels do and the CPU's do not. None of it is registered under another profile.
namespace keel::cuda {

// Before the device's operators, whose kernels are chosen by which have a substitute.
void add_substitutes();

// After them.
void register_operators();

// From now on, no library's compiled CUDA kernel is ever called.
void divert_compiled_kernels();

void divert_loaded_kernels();
void add_norm_substitutes();
void add_product_substitutes();
void add_saving_substitutes();
void add_solver_substitutes();
void add_type_substitutes();
void register_attention_kernels();
void register_attention_operators(torch::Library& aten);
void register_attention_choice(torch::Library& aten);
void register_composite_operators(torch::Library& aten);
void register_encoder_operators(torch::Library& aten);

}  // namespace keel::cuda
