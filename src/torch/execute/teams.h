#pragma once

#include <c10/util/FunctionRef.h>

#include "plan/plan.h"

// Which threads run a kernel. The choice never changes a result, since the work is always cut for the caller's count.
namespace keel::ops {

// Returns whether a plan's first runs should try doing without a team.
bool may_be_quick(const Plan& plan);

// A stream's worker calls these. They may have another thread call the kernel, and wait for that.
void lead_a_team(const Stream& stream, c10::function_ref<void()> kernel);
void run_with_threads(Plan& plan, const Stream& stream, c10::function_ref<void()> kernel);

}  // namespace keel::ops
