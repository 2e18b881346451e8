#include "commands/launch_stats.h"

#include <atomic>
#include <mutex>

namespace keel {
namespace {

// Workers count too, so each has a cache line of its own.
alignas(64) std::atomic<uint64_t> g_served{0};
alignas(64) std::atomic<uint64_t> g_staged{0};

struct Waits {
  std::mutex mutex;
  decltype(LaunchStats::waited) by_name;
};

Waits& waits() {
  static auto* const instance = new Waits;
  return *instance;
}

}  // namespace

void LaunchStats::count_library() { g_served.fetch_add(1, std::memory_order_relaxed); }

void LaunchStats::count_staged() { g_staged.fetch_add(1, std::memory_order_relaxed); }

void LaunchStats::count_waited(std::string_view op, bool was_queued) {
  g_queued -= was_queued ? 1 : 0;
  const std::scoped_lock lock(waits().mutex);
  const auto found = waits().by_name.find(op);
  ++(found != waits().by_name.end() ? found->second : waits().by_name[std::string(op)]);
}

LaunchStats LaunchStats::read() {
  const std::scoped_lock lock(waits().mutex);
  return {.queued = g_queued, .waited = waits().by_name, .library = g_served, .staged = g_staged};
}

}  // namespace keel
