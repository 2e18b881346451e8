#pragma once

#include <span>

#include "memory/config.h"
#include "memory/history.h"

// Runs recorded requests through the real allocator, on a driver that holds no memory and whose streams are idle.
namespace keel::memory::replay {

struct Step {
  static constexpr int64_t kFree = 0;
  static constexpr int64_t kEmptyCache = -1;

  int64_t size;   // The bytes requested, or one of the above.
  int64_t block;  // For a free, which allocation it ends: 0 for the first.
  int64_t stream;
  int64_t pool;
};

using Steps = std::span<const Step>;

struct Outcome {
  size_t peak_reserved;  // With no limit on the device's size.
  size_t min_capacity;   // Found by bisection, to 2 MiB: this fits, and 2 MiB less does not.
};

// From a cold allocator.
Outcome run(Steps steps, const Config& config);

// The address of each allocation, from a recorded state, with the driver handing out the recorded addresses: first
// those of the starting segments, then those of the later ones. The starting blocks count as the first allocations.
std::vector<uintptr_t> predict(Steps steps, const Config& config, const std::vector<SegmentInfo>& start,
                               const std::vector<uintptr_t>& segment_addresses);

}  // namespace keel::memory::replay
