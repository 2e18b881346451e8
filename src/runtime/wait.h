#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace keel {

// How long a driver is asked to wait at a time.
inline constexpr uint32_t kWaitSliceMs = 20;

// Calls `attempt` until it returns true. Each call may block for about one slice.
using Waiter = void (*)(const std::function<bool()>& attempt);

// Every wait in Keel goes through the one waiter, so that Python's can release the GIL and notice Ctrl-C. That means
// a wait can throw, and that no lock but a Turn may be held across one.
void set_waiter(Waiter waiter);
void wait_until(const std::function<bool()>& attempt);

// A lock that may be held across a wait, because waiting for it is a wait like any other.
class Turn {
 public:
  void lock();
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> taken_{false};
};

// While one exists, Ctrl-C does not end this thread's waits. It protects code that must finish, such as a free.
class Uninterruptible {
 public:
  Uninterruptible() { ++t_depth; }
  Uninterruptible(const Uninterruptible&) = delete;
  Uninterruptible& operator=(const Uninterruptible&) = delete;
  ~Uninterruptible() { --t_depth; }

  static bool active() { return t_depth != 0; }

 private:
  static inline constinit thread_local int t_depth = 0;
};

}  // namespace keel
