#pragma once

#include <cstdint>

// Page faults, handled without a lock, an allocation or a call of Python in the signal handler: it only wakes a thread
// of Keel's, and sleeps until that has an answer.
namespace keel::sanitizer {

struct Fault {
  // Has the thread that faulted call `action`, which must be safe in a signal handler.
  static void run_on_its_thread(void (*action)());

  uintptr_t address;
};

// It gets one fault at a time. Returns true if the access can now be made again.
using FaultHandler = bool (*)(Fault fault);

// Puts the handler in front of whatever handles SIGSEGV now, which still gets every fault that it declines. Call it
// again before each use, since a program may enable Python's faulthandler at any time. There is room for two.
void intercept_faults(FaultHandler handler);

}  // namespace keel::sanitizer
