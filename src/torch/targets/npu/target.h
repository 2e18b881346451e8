#pragma once

#include "core/target.h"

// What an Ascend NPU does under torch_npu: the types and dimensions that CANN's operators take, the operators that fall
// back to the CPU, memory formats and autocast's lists. The tables are generated from the vendor's sources.
//
// Ordering: the device is PrivateUse1 under the name `npu`, and these kernels go on top of the generic ones.
// Lifetime: registrations last as long as the process. Failure: a rule throws the chip's error at the call, where
// torch_npu's task queue would raise it a little later.
namespace keel::npu {

// NOLINTNEXTLINE(performance-enum-size): a narrower type would become signed where the tables combine them.
enum Family : unsigned { k910B = 1, k910_93 = 2, k310P = 4 };

}  // namespace keel::npu

namespace keel::targets {

// `soc_version` is torch_npu's number for the chip.
Target npu_device(int soc_version, uint64_t memory);

}  // namespace keel::targets
