#pragma once

#include "ops/record.h"

// How a launch record gets run: by a kernel library, by the CPU's kernel in place, or by that kernel on staged copies.
namespace keel::ops {

// The record is on this stream, which is not capturing. It may be changed.
void submit(PlanRef plan, Record& record, Stream& stream);

// For the stream's own thread, with memory that the CPU can address. A failure goes to the stream.
void run_record(Plan& plan, Record::Reader record, Stream& stream) noexcept;

}  // namespace keel::ops
