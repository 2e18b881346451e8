#pragma once

#include "plan/plan.h"

// Runs a call's CPU kernel on stand-ins in the real layouts, to learn without waiting all that does not depend on
// values.
namespace keel::ops {

// How much memory the stand-ins and the kernel may take.
enum class Budget : uint8_t {
  kSmall,
  kChecks,  // Stand-ins have any size, but the run ends once the kernel has checked them and asks for a large result.
  kCapacity,
};

struct Rehearsal {
  enum Outcome : uint8_t {
    kDone,
    kRefused,  // The call is wrong, or the stand-ins' values are.
    kTooLarge,
  };

  Outcome outcome;
  std::unique_ptr<Plan> plan = nullptr;  // It is null even when done, if the kernel did what no plan can repeat.
  bool has_warned = false;
  size_t wanted_bytes = 0;  // An allocation of this size was too large.
};

// It throws the kernel's error if that cannot have come from values. The kernel's warnings are the call's.
Rehearsal rehearse(const Call& call, Budget budget);

// Returns whether the operands are within Budget::kSmall.
bool is_small(const Call& call);

// Returns whether the operands are so large that work on them is skipped, as in a dry run.
bool is_never_computed(const Call& call);

// Tests use it to reach, with small tensors, the ways that large ones take.
void set_small_budget(bool enabled);

}  // namespace keel::ops
