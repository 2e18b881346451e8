#pragma once

#include <span>

#include "memory/config.h"
#include "memory/history.h"

// Runs recorded requests through the real allocator, on a driver that holds no memory and whose streams are idle.
namespace keel::memory::replay {

struct Step {
  static constexpr int64_t kFree = 0;
  static constexpr int64_t kEmptyCache = -1;

  int64_t size;   // This is the bytes requested, or one of the constants above.
  int64_t block;  // A free ends this allocation, counting from 0.
  int64_t stream;
  int64_t pool;
};

using Steps = std::span<const Step>;

struct Outcome {
  size_t peak_reserved;  // This assumes a device of unlimited size.
  size_t min_capacity;   // This much fits, and 2 MiB less does not. Bisection finds it.
};

// Runs the requests on an allocator that starts empty.
Outcome run(Steps steps, const Config& config);

// A larger device may fail where a smaller one does not, since it empties its cache at other times.
bool fits(Steps steps, const Config& config, size_t capacity);

// Predicts each allocation's address from a recorded state. The driver hands out the recorded addresses: first the
// starting segments', and then the later ones'. The starting blocks count as the first allocations.
std::vector<uintptr_t> predict(Steps steps, const Config& config, const std::vector<SegmentInfo>& start,
                               const std::vector<uintptr_t>& segment_addresses);

}  // namespace keel::memory::replay
