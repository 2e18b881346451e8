#include "progress.h"

#include <sched.h>

#include <algorithm>

namespace keel::host {
namespace {

using namespace std::chrono_literals;

// This outlasts the gaps between a Python program's launches, so that waking a busy stream needs no system call.
constexpr auto kSpinTime = 50us;

// Each look takes the counter's cache line from the thread that advances it, so look seldom.
constexpr auto kLookInterval = 2us;

// Reading the clock takes cycles from the core's other hardware thread, which may be the caller, and pausing does not.
void relax() {
  for (int pauses = 0; pauses < 8; ++pauses) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
}

}  // namespace

void Progress::advance(uint64_t value) {
  cpu_.store(sched_getcpu(), std::memory_order_relaxed);
  // The store is sequentially consistent, like the pair in sleep(), so one side always sees the other's.
  value_.store(value);
  if (wanted_.load() <= value) {
    {
      const std::scoped_lock lock(mutex_);
      wanted_.store(kNobody);
    }
    changed_.notify_all();
  }
}

bool Progress::wait(uint64_t target, Clock::duration timeout) {
  return reached(target) || spin(target) || sleep(target, Clock::now() + timeout);
}

void Progress::wait(uint64_t target) {
  while (!wait(target, 24h)) {
  }
}

bool Progress::spin(uint64_t target) const {
  auto now = Clock::now();
  for (const auto end = now + kSpinTime; now < end;) {
    if (cpu_.load(std::memory_order_relaxed) == sched_getcpu()) {
      // The other thread needs this core. Yielding, unlike sleeping, lets it run up a batch with no wake-ups.
      sched_yield();
      now = Clock::now();
    } else {
      for (const auto look = now + kLookInterval; now < look; now = Clock::now()) {
        relax();
      }
    }
    if (reached(target)) {
      return true;
    }
  }
  return false;
}

bool Progress::sleep(uint64_t target, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] {
    wanted_.store(std::min(wanted_.load(), target));
    return value_.load() >= target;
  });
}

}  // namespace keel::host
