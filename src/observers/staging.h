#pragma once

#include <memory>

#include "runtime/stream.h"

namespace keel::observers {

// It returns pinned memory that may be freed as soon as the work that needs it is queued on that stream.
using AllocatePinned = std::shared_ptr<void> (*)(const Stream& stream, size_t bytes);

// From now on the CPU's kernels work on pinned copies of their operands, for a driver whose memory it cannot address.
void start_staging(AllocatePinned allocate);

}  // namespace keel::observers
