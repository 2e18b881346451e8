#pragma once

#include "core/access.h"
#include "symmetric/window.h"

namespace keel::distributed {

// A window's work, as commands on the current stream. Ranks are checked here, and channels by the caller.
class WindowCommands {
 public:
  // How barriers and signals are carried out.
  enum Signals : uint8_t {
    kCounted,       // They leave the pad alone.
    kInPad,         // They use the pad's words, as CUDA's kernels do.
    kInExposedPad,  // The same, where the program may set those words itself.
  };

  // `name` is a literal. The caller keeps the window alive.
  WindowCommands(const symmetric::Window& window, const char* name, Signals signals = kCounted)
      : window_(&window), name_(name), signals_(window.can_signal_in_pad() ? signals : kCounted) {}

  const symmetric::Window& window() const { return *window_; }
  const char* name() const { return name_; }
  int checked(int64_t rank) const;

  void put(int64_t rank, size_t offset, const Access& from) const;
  void get(int64_t rank, size_t offset, const Access& to) const;
  void set_word(int64_t rank, size_t offset, uint64_t value) const;
  void wait_for_word(int64_t rank, size_t offset, uint64_t value) const;
  void put_signal(int64_t rank, int channel, ranks::Duration timeout) const;
  void wait_signal(int64_t rank, int channel, ranks::Duration timeout) const;
  void barrier(int channel, ranks::Duration timeout) const;

  // Tells the sanitizer, if it is on, that the view at `offset` is about to be put or got at the start of a buffer.
  void report_misplaced(int64_t rank, size_t offset, size_t size, bool is_put) const;

 private:
  symmetric::Window::OnStray stray_reporter() const;

  template <class Queue, class Describe>
  void submit_task(std::vector<Access> accesses, const Queue& queue, const Describe& describe) const;

  const symmetric::Window* window_;
  const char* name_;
  Signals signals_;
};

}  // namespace keel::distributed
