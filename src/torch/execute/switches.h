#pragma once

#include "plan/kernel_state.h"

// PyTorch keeps its default dtype and its switches in globals, which the program may change before a queued kernel
// runs. So ATen's calls of their getters are redirected, and a worker gets the answers of its kernel's launch.
namespace keel::ops {

// Call this before the first worker runs a kernel. Other threads get the same answers as before.
void redirect_switches();

// This holds for the rest of the thread's life, so `state` must last as long.
void take_switches_from(const KernelState& state);

}  // namespace keel::ops
