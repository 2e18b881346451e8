#pragma once

#include <cstdint>

namespace keel::sanitizer {

// Runs on the thread that faulted. True if the access can now be made again.
using FaultHandler = bool (*)(uintptr_t address);

// Puts the handler in front of whatever handles SIGSEGV now, which still gets every fault that it declines. Call it
// again before each use, since a program may enable Python's faulthandler at any time. Calls must not overlap.
void intercept_faults(FaultHandler handler);

}  // namespace keel::sanitizer
