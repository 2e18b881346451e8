#pragma once

#include "ops/plan.h"

namespace keel::ops {

struct Lesson {
  torch::jit::Stack results;   // On the device. None for one that is an argument.
  std::unique_ptr<Plan> plan;  // Null if this run says too little about the next.
};

// Runs a call on the calling thread, whose stream has drained, and makes its plan from what the kernel did.
Lesson learn(const Call& call);

}  // namespace keel::ops
