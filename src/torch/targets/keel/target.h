#pragma once

#include "core/target.h"
#include "runtime/bytes.h"

namespace keel::targets {

// The device `keel` has the CPU's operators and numbers, and refuses only what no accelerator could do.
inline Target keel_device(bool is_dry_run) {
  return {.memory = is_dry_run ? 1024 * kGiB : 0};  // A dry run gets more than any GPU has.
}

}  // namespace keel::targets
