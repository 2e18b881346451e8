#pragma once

#include <torch/library.h>

#include "core/library.h"

namespace keel::ops {

// Gives the device a kernel for every operator.
void register_operators();

// For one of the device's keys, a kernel that runs any operator's CPU kernel or refuses.
c10::KernelFunction kernel_in_place_of(c10::DispatchKey key);

// The operators that do not go through the generic kernel.
void register_tensor_operators(torch::Library& aten);
void register_copy_operators(torch::Library& aten);
void register_composite_operators(torch::Library& aten);
void register_recurrent_operators(torch::Library& aten);

// For a library of the autocast key.
void register_autocast(torch::Library& m);

}  // namespace keel::ops
