#pragma once

#include "plan/record.h"
#include "sanitizer/dataflow.h"

namespace keel::ops {

// Says how unwritten memory passes through one launch. Arithmetic on it is a fault, and a move carries it along.
std::shared_ptr<sanitizer::Dataflow> dataflow_of(const Record& record);

}  // namespace keel::ops
