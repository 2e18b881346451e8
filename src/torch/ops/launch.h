#pragma once

#include "ops/call.h"

namespace keel::ops {

// None stands for a result that is one of the arguments.
using Results = c10::SmallVector<c10::IValue, 4>;

// On the current stream of the operands' device.
Results launch(const Operator& op, std::span<c10::IValue> arguments);

// For an operator that only writes to its arguments, on the call's own stream.
void launch_in_place(const Call& call);

// Counts an operator whose work has been queued, or waits for it under KEEL_LAUNCH_BLOCKING.
void finish_launch(std::string_view op, Stream& stream);

// Counts an operator that needs its stream's results now, and synchronises.
void wait_for_values(std::string_view op, Stream& stream);

// Likewise, where CUDA would not wait: for the sanitizer it orders nothing.
void wait_unasked(std::string_view op, Stream& stream);

}  // namespace keel::ops
