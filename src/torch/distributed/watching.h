#pragma once

#include "ranks/watch.h"

// The process's watch for deadlocks.
namespace keel::distributed {

// The first call starts the watch. Returns null on a vendor's driver, which cannot be asked from a callback.
ranks::Watch* watch();

// Returns null if the watch has not started.
ranks::Watch* started_watch();

// Returns whether this thread is in an `except` or `finally` block that an exception led to.
inline bool (*g_is_handling_an_error)() = [] { return false; };

// `name` is a literal, and no lock may be held. It marks the thread as one that may communicate again.
ranks::Call call_here(const char* name);
bool has_communicated(pthread_t thread);

}  // namespace keel::distributed
