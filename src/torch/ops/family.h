#pragma once

#include "ops/definitions.h"
#include "plan/cost_plan.h"
#include "plan/definition.h"
#include "targets/cuda/arithmetic.h"
#include "targets/cuda/rounding.h"
#include "targets/cuda/substitutes.h"
#include "targets/cuda/temporaries.h"

// A family's file includes this. It has the words that definitions are written in.
namespace keel::ops {

using namespace cuda;
using namespace formulas;
using enum Traits::Flag;
using at::IntArrayRef;
using clock::Pass;

inline constexpr Target::Id kCuda = Target::kCuda;
inline constexpr Target::Id kNpu = Target::kNpu;

// A cost is made of doubles.
inline double real(int64_t count) { return static_cast<double>(count); }

inline bool is_channels_last(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// Some of CUDA's kernels do not keep an image's channels last, where the CPU's do.
inline at::MemoryFormat always_contiguous(const Call& /*call*/) { return at::MemoryFormat::Contiguous; }

inline bool for_all_calls(Values /*arguments*/) { return true; }

}  // namespace keel::ops
