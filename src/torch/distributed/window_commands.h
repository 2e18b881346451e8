#pragma once

#include "core/access.h"
#include "symmetric/window.h"

namespace keel::distributed {

// A window's work, as commands on the current stream. Ranks are checked here, and channels by the caller.
class WindowCommands {
 public:
  // `name` is a literal. The caller keeps the window alive.
  WindowCommands(const symmetric::Window& window, const char* name) : window_(&window), name_(name) {}

  const symmetric::Window& window() const { return *window_; }
  const char* name() const { return name_; }
  int checked(int64_t rank) const;

  void put(int64_t rank, size_t offset, const Access& from) const;
  void get(int64_t rank, size_t offset, const Access& to) const;
  void set_word(int64_t rank, size_t offset, uint64_t value) const;
  void wait_for_word(int64_t rank, size_t offset, uint64_t value) const;
  void put_signal(int64_t rank, int channel) const;
  void wait_signal(int64_t rank, int channel, ranks::Duration timeout) const;
  void barrier(int channel, ranks::Duration timeout) const;

 private:
  template <class Queue, class Describe>
  void submit_task(std::vector<Access> accesses, Queue queue, const Describe& describe) const;

  const symmetric::Window* window_;
  const char* name_;
};

}  // namespace keel::distributed
