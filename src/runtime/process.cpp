#include "runtime/process.h"

#include <pthread.h>

#include <mutex>

#include "runtime/gate.h"

namespace keel::process {

void watch_for_forks() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { detail::g_forked = true; }); });
}

void begin_exit() {
  detail::g_exiting = true;
  Gate::wake_all();
}

}  // namespace keel::process
