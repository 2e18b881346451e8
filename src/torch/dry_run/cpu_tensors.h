#pragma once

#include <cstddef>

// The dry run's treatment of CPU tensors, since most programs build their model on the CPU first. Activation installs
// it for good, in a dry run alone. A call is decided on its own thread, and one that is skipped cannot fail on values.
namespace keel::dry_run {

// Large tensors become addresses that the system gives memory to only if they are written. Call it before anything else
// wraps the CPU's allocator.
void reserve_large_tensors();

// While one exists, this thread's large allocations count against the budget, and throw Allocations::TooLarge if they
// would exceed it. Those up to `always_allowed` bytes never throw.
class Budgeted {
 public:
  explicit Budgeted(size_t always_allowed);
  Budgeted(const Budgeted&) = delete;
  Budgeted& operator=(const Budgeted&) = delete;
  ~Budgeted();
};

// From now on a CPU kernel is skipped if its operands are unknown, if its results would exceed the budget, or if it
// only makes large weights. Call it after the device's operators are registered.
void skip_large_operators();

// Tells from the program's stack whether a large fill, copy or random draw makes a model's weights.
inline bool (*g_makes_weights)(bool is_random) = nullptr;

}  // namespace keel::dry_run
