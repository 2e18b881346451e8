#pragma once

#include "plan/plan.h"

// The process's plans, shared by all threads and devices. It is bounded: those not used lately are dropped.
namespace keel::ops::plan_cache {

// Returns null on a miss.
PlanRef find(const Key& key);

PlanRef insert(const Key& key, std::unique_ptr<Plan> plan);

// Takes a plan that serves one call, and that find() will not return.
PlanRef adopt(std::unique_ptr<Plan> plan);

// Returns another reference to a plan that the caller has one to.
PlanRef share(Plan& plan);

// Makes every operator miss again. Tests use it.
void clear();

}  // namespace keel::ops::plan_cache
