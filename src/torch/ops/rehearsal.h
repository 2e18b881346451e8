#pragma once

#include "ops/call.h"

// Runs a call's CPU kernel on stand-ins for its tensors, to learn without waiting what does not depend on values.
namespace keel::ops {

// On at most one element of each tensor. The results, or nothing if the kernel threw.
std::optional<torch::jit::Stack> rehearse(const Call& call);

// Likewise, on zeros in the real layouts.
std::optional<torch::jit::Stack> rehearse_on_zeros(const Call& call);

// False if the kernel refuses these element types. A shape function does not know that, and on CUDA it is an error
// of the call, not of a later synchronisation. The answer is remembered.
bool accepts_types(const Call& call);

}  // namespace keel::ops
