#pragma once

#include "ops/call.h"

namespace keel::ops {

// The generic kernel: replaces the operator's arguments on the stack with its results.
void launch(const Operator& op, torch::jit::Stack& stack);

// For an operator that only writes to its arguments, on the call's own stream.
void launch_in_place(const Call& call);

// Counts an operator whose work has been queued, or waits for it under KEEL_LAUNCH_BLOCKING.
void finish_launch(std::string_view op, Stream& stream);

// Counts an operator that needs its stream's results now, and synchronises.
void wait_for_values(std::string_view op, Stream& stream);

// Likewise, where CUDA would not wait: for the sanitizer it orders nothing.
void wait_unasked(std::string_view op, Stream& stream);

}  // namespace keel::ops
