#pragma once

#include <chrono>
#include <optional>

namespace keel::python {

// One thread's wait in Keel. Once it has lasted, this tells the watch for deadlocks whenever no other thread could
// launch anything either.
class BlockedThread {
 public:
  explicit BlockedThread(unsigned long main_thread) : main_thread_(main_thread) {}
  BlockedThread(const BlockedThread&) = delete;
  BlockedThread& operator=(const BlockedThread&) = delete;
  ~BlockedThread();

  // Call this without the GIL after each failed attempt. It runs no Python code, so it handles no signal.
  void go_on_waiting();

 private:
  using Time = std::chrono::steady_clock::time_point;

  const unsigned long main_thread_;
  std::optional<Time> next_look_;
  bool is_listed_ = false;
};

}  // namespace keel::python
