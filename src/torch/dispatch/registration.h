#pragma once

#include <torch/library.h>

#include "core/library.h"

// Gives the device its kernels in PyTorch's dispatcher: the generic one, those for sparse and nested tensors, autocast
// and the fallback for other libraries' operators.
//
// Ordering: this comes after the operators' definitions, whose own kernels go on top. Lifetime: registrations last as
// long as the process. Failure: an operator that Keel cannot run raises keel.Unsupported when it is called.
namespace keel::ops {

// Gives the device a kernel for every operator.
void register_operators();

// Returns a kernel, for one of the device's keys, that runs any operator's CPU kernel or refuses.
c10::KernelFunction kernel_in_place_of(c10::DispatchKey key);

// `m` is a library for the autocast key.
void register_autocast(torch::Library& m);

}  // namespace keel::ops
