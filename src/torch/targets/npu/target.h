#pragma once

#include "core/target.h"
#include "runtime/bytes.h"
#include "runtime/visibility.h"

namespace keel::targets {

// Returns an Ascend 910B3. It is PrivateUse1 under the name `npu`, as it is with torch_npu.
inline Target npu_device() {
  return {.id = Target::kNpu,
          .name = "npu",
          .words = {.runtime = "NPU", .device = "NPU"},
          .graph_registry_key = "NPU",
          .kernel_call = "aclrtLaunchKernel",
          .copy_call = "aclrtMemcpyAsync",
          .is_a_chip = true,
          .memory = 62420 * kMiB,
          .visibility_variable = "ASCEND_RT_VISIBLE_DEVICES",
          .parse_visibility = visible_ascend_devices};
}

}  // namespace keel::targets
