#pragma once

#include <exception>

#include "core/thread_flag.h"

namespace keel::ops {

// While one exists, this thread's device tensors are made without memory and nothing is launched. That lets a
// structured operator's own code check its arguments and lay out its results.
class ShapesOnly {
 public:
  // This is thrown where the code being run needs a real result.
  struct NeedsValues : std::exception {};

  static bool active() { return ThreadFlag<ShapesOnly>::active(); }

 private:
  ThreadFlag<ShapesOnly> flag_;
};

}  // namespace keel::ops
