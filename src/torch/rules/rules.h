#pragma once

#include "plan/rules.h"

// What CUDA refuses, and where it waits. Each rule names its source, under aten/src/ATen/native unless it says
// otherwise.
namespace keel::rules {

using ops::Call;
using ops::Verdict;

constexpr int kMaxBag = 2;  // An embedding bag's mode.

void add_device_rules();
void add_type_rules();
void add_limits();
void add_determinism_rules();
void add_waits();

inline constexpr int64_t kMostBlocks = 65535;  // Along a grid's second and third dimensions.

// Undefined if the call has none of that name.
inline at::Tensor tensor_of(const Call& call, std::string_view parameter) {
  return call[parameter].isTensor() ? call[parameter].toTensor() : at::Tensor();
}

inline const at::Tensor& first_of(const Call& call) { return *call.operands()[0].tensor; }

inline void add_check(std::string_view names, void (*check)(const Call&)) {
  ops::add_rule(names, [check](const Call& call, Verdict& /*verdict*/) { check(call); });
}

inline bool always(const Call& /*call*/) { return true; }

}  // namespace keel::rules
