#include "sanitizer/limits.h"

#include <array>
#include <atomic>

namespace keel::sanitizer {
namespace {

// There is no lock, since the handlers of forks and faults get here too.
std::array<std::atomic<const char*>, 32> g_limits_met{};
std::atomic<size_t> g_limits_taken{0};

}  // namespace

void note_limit(const char* what) {
  for (std::atomic<const char*>& slot : g_limits_met) {
    const char* known = nullptr;
    if (slot.compare_exchange_strong(known, what) || known == what) {
      return;
    }
  }
}

std::vector<std::string> take_limits() {
  std::vector<std::string> taken;
  for (size_t next = g_limits_taken; next < g_limits_met.size() && g_limits_met[next] != nullptr;) {
    if (g_limits_taken.compare_exchange_strong(next, next + 1)) {
      taken.emplace_back(g_limits_met[next++]);
    }
  }
  return taken;
}

}  // namespace keel::sanitizer
