#pragma once

#include "core/target.h"

// What CUDA does for all operators or for many: its checks, its temporaries and the CPU's substitutes for its kernels.
// What it does for one operator is in that operator's definition, under ops/.
//
// Ordering: Keel registers what libtorch_cuda would. On a CUDA build of PyTorch that goes on top of NVIDIA's kernels,
// which must never be called, since they would give Keel's addresses to NVIDIA's driver.
//
// Lifetime: registrations last as long as the process. Failure: a check throws the error that CUDA would, in its words.
namespace keel::targets {

Target cuda_device(const Gpu& gpu);

}  // namespace keel::targets
