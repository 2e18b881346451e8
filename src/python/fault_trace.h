#pragma once

#include "runtime/source_location.h"

// The line of a page fault. A signal handler cannot ask Python, so it has faulthandler write the thread's stack to a
// file, which is what that module is made for.
namespace keel::python {

// Call this with the GIL, before the other two.
void prepare_fault_traces();

// This is safe in a signal handler.
void trace_fault();

// Any thread may call this, without the GIL.
const SourceLocation* read_fault_trace();

}  // namespace keel::python
