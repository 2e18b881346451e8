#pragma once

#include <chrono>

// ATen's, MKL's and oneDNN's calls of OpenMP are redirected, so that a small kernel can do without a team of threads.
namespace keel::ops {

// Call this before the first kernel runs. It does nothing if PyTorch uses OpenMP in other ways than the wheels do.
void redirect_openmp();

// While one exists, the members of this thread's parallel regions take turns on it: see Region.
class InTurns {
 public:
  InTurns();
  InTurns(const InTurns&) = delete;
  InTurns& operator=(const InTurns&) = delete;
  ~InTurns();

  std::chrono::nanoseconds time_in_regions{0};

 private:
  InTurns* outer_;
};

}  // namespace keel::ops
