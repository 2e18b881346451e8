#include "distributed/watching.h"

#include <set>

#include "core/backend.h"
#include "runtime/process.h"

namespace keel::distributed {
namespace {

std::atomic<ranks::Watch*> g_watch{nullptr};

struct Callers {
  std::mutex mutex;
  std::set<pthread_t> threads;
};

Callers& callers() {
  static auto* const instance = new Callers;
  return *instance;
}

std::vector<Stream*> all_streams() {
  std::vector<Stream*> all;
  for (int index = 0; index < backend::device_count(); ++index) {
    std::ranges::copy(backend::device(index).streams(), std::back_inserter(all));
  }
  return all;
}

}  // namespace

ranks::Watch* watch() {
  backend::initialize();
  static auto* const instance = g_watch = backend::has_host_driver() ? new ranks::Watch(all_streams) : nullptr;
  return instance;
}

ranks::Watch* started_watch() { return process::forked() ? nullptr : g_watch.load(); }

ranks::Call call_here(const char* name) {
  constinit thread_local bool t_is_marked = false;
  if (!std::exchange(t_is_marked, true)) {
    const std::scoped_lock lock(callers().mutex);
    callers().threads.insert(pthread_self());
  }
  return {.name = name, .place = SourceLocation::here()};
}

bool has_communicated(pthread_t thread) {
  const std::scoped_lock lock(callers().mutex);
  return callers().threads.contains(thread);
}

}  // namespace keel::distributed
