#pragma once

#include "plan/record.h"

// The stream's side of an operator: it runs a queued record through a kernel library or the CPU's kernel.
//
// Ordering: a stream runs one kernel at a time, with the thread state and global switches that its launch saw.
// Lifetime: a record has only addresses, so a kernel gets *shells*: CPU tensors that point at memory they do not own.
// Failure: a kernel's error goes to its stream, and is raised by the next wait. If CUDA's kernel would assert, the
// device is lost. Kernels that are still queued at exit are skipped.
namespace keel::ops {

// The driver's callback for a record, whose memory the CPU can address. It takes over one reference to the plan. A
// failure goes to the stream.
void execute(const void* record) noexcept;

// Returns false if the library declines, which it may do for a call's values.
bool run_in_library(const Plan& plan, Record::Reader record, Stream& stream);

}  // namespace keel::ops
