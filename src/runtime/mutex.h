#pragma once

#include <atomic>

namespace keel {

// A mutex for the locks that every launch takes. Uncontended, it is one inlined instruction each way; std::mutex is a
// call of about 25.
class Mutex {
 public:
  void lock() {
    State expected = kFree;
    if (!state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) [[unlikely]] {
      lock_contended();
    }
  }

  void unlock() {
    if (state_.exchange(kFree, std::memory_order_release) == kAwaited) [[unlikely]] {
      wake_one();
    }
  }

 private:
  enum State : int { kFree, kHeld, kAwaited };  // NOLINT(performance-enum-size): a futex is an int.

  void lock_contended();
  void wake_one();

  std::atomic<State> state_{kFree};
};

// Runs `action` with the lock dropped, and takes it again even if that throws.
template <class Lock, class Action>
void without_lock(Lock& lock, const Action& action) {
  lock.unlock();
  try {
    action();
  } catch (...) {
    lock.lock();
    throw;
  }
  lock.lock();
}

}  // namespace keel
