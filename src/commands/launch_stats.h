#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace keel {

// Running totals for the process.
struct LaunchStats {
  static void count_queued() { g_queued.fetch_add(1, std::memory_order_relaxed); }
  static void count_waited(std::string_view op, bool was_queued = false);
  static void count_library();
  static void count_staged();
  static LaunchStats read();

  uint64_t queued = 0;                                  // These operators returned without making the caller wait.
  std::map<std::string, uint64_t, std::less<>> waited;  // These waited, whether or not the stream was idle.
  uint64_t library = 0;                                 // A kernel library served these.
  uint64_t staged = 0;                                  // The CPU ran these on copies of their operands.

 private:
  alignas(64) static inline std::atomic<uint64_t> g_queued{0};
};

}  // namespace keel
