#pragma once

#include "ops/definitions.h"
#include "plan/definition.h"
#include "targets/cuda/substitutes.h"
#include "targets/cuda/temporaries.h"

// A family's file includes this. It has the words that definitions are written in.
namespace keel::ops {

using namespace cuda;
using namespace formulas;
using enum Traits::Flag;
using at::IntArrayRef;

inline constexpr Target::Id kCuda = Target::kCuda;
inline constexpr Target::Id kNpu = Target::kNpu;

inline bool for_all_calls(Values /*arguments*/) { return true; }

}  // namespace keel::ops
