#pragma once

#include <exception>
#include <utility>

namespace keel::ops {

// While one exists, this thread's device tensors are made without memory and nothing is launched. That lets a
// structured operator's own code check its arguments and lay out its results.
class DryRun {
 public:
  // Thrown where the code being run needs a real result.
  struct NeedsValues : std::exception {};

  DryRun() : outer_(std::exchange(t_active, true)) {}
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;
  ~DryRun() { t_active = outer_; }

  static bool active() { return t_active; }

 private:
  static inline constinit thread_local bool t_active = false;

  bool outer_;
};

}  // namespace keel::ops
