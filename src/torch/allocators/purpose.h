#pragma once

#include <utility>

#include "memory/census.h"

namespace keel {

// While one exists, what its thread allocates is for this use, unless an outer one says otherwise.
class AllocationPurpose {
 public:
  explicit AllocationPurpose(memory::Census::Use use) : outer_(std::exchange(t_use, t_use.value_or(use))) {}
  AllocationPurpose(const AllocationPurpose&) = delete;
  AllocationPurpose& operator=(const AllocationPurpose&) = delete;
  ~AllocationPurpose() { t_use = outer_; }

  static inline constinit thread_local std::optional<memory::Census::Use> t_use;

 private:
  const std::optional<memory::Census::Use> outer_;
};

}  // namespace keel
