#pragma once

#include <ATen/core/operator_name.h>

// The operators that have no kernel on the chip. torch_npu runs them on the CPU, while the host waits.
namespace keel::npu {

// Warns once for each operator, or throws if the program has turned the fallback off.
void announce_fallback(const c10::OperatorName& name);

void add_fallback_check();

}  // namespace keel::npu
