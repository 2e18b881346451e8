#pragma once

#include <deque>
#include <functional>

#include "runtime/mutex.h"
#include "runtime/stream.h"
#include "sanitizer/unwritten.h"

namespace keel::sanitizer {

// Keeps the state of unwritten memory in the order of the launches, and never makes a caller wait for a stream.
//
// An indexed operator's update needs indices that exist only when its stream has reached it. That update waits in a
// backlog, and all later ones wait behind it. So the outcome is the same whatever the timing.
class UnwrittenTracker {
 public:
  using Update = std::function<void(Unwritten&)>;

  // If this is true, nothing is unwritten.
  bool is_idle() const { return is_idle_.load(std::memory_order_relaxed); }

  bool has_backlog();

  // This calls `attempt` on the state unless there is a backlog, and returns whether it did and that returned true.
  template <class Attempt>
  bool try_now(const Attempt& attempt) {
    const std::scoped_lock lock(mutex_);
    const bool is_done = backlog_.empty() && attempt(state_);
    note_idleness();
    return is_done;
  }

  void add(Update update);

  // The update waits until the stream has called `prepare`, which must not throw.
  void add_after(Stream& stream, std::function<void()> prepare, Update update);

 private:
  struct Entry {
    Update update;
    bool is_ready;
  };

  void catch_up();
  void note_idleness() { is_idle_.store(state_.none() && backlog_.empty(), std::memory_order_relaxed); }

  Mutex mutex_;
  Unwritten state_;
  std::deque<std::shared_ptr<Entry>> backlog_;
  std::atomic<bool> is_idle_{true};
};

}  // namespace keel::sanitizer
