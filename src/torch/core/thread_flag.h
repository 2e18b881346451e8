#pragma once

#include <utility>

namespace keel {

// A flag that is set on a thread for as long as one of these exists there. Each tag is a flag of its own.
template <class Tag>
class ThreadFlag {
 public:
  ThreadFlag() : was_active_(std::exchange(t_active, true)) {}
  ThreadFlag(const ThreadFlag&) = delete;
  ThreadFlag& operator=(const ThreadFlag&) = delete;
  ~ThreadFlag() { t_active = was_active_; }

  static bool active() { return t_active; }

 private:
  static inline constinit thread_local bool t_active = false;
  const bool was_active_;
};

}  // namespace keel
