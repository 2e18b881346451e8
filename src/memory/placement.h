#pragma once

#include "memory/block.h"
#include "memory/config.h"
#include "runtime/device.h"

namespace keel::memory {

// Small blocks have a pool of their own, so that long-lived ones do not pin the memory of large ones.
inline constexpr size_t kLargestSmallBlock = kMiB;

// Returns the size of the block that serves a request.
size_t vendor_block_size(const Config& config, size_t bytes);

inline size_t block_size(const Config& config, size_t bytes) {
  return config.policy == Policy::kCompact ? round_up(bytes, kGranule) : vendor_block_size(config, bytes);
}

// What a policy and its settings mean for one pool.
struct Placement {
  static Placement of(const Config& config, const Device& device, bool small);

  // Returns the size of a new plain segment for a block.
  size_t segment_size(size_t size) const { return size < shared_below ? shared_segment : round_up(size, segment_step); }

  bool exact = false;  // The pool searches as CUDA and Ascend do.

  size_t page_size = 0;  // Zero means plain segments.
  size_t range_size = 0;
  size_t shared_below = 0;
  size_t shared_segment = 0;
  size_t segment_step = 2 * kMiB;

  size_t max_split = kNoLimit;    // A block this large serves only requests this large,
  size_t max_rounding = 0;        // and only if it exceeds them by less than this.
  size_t split_below = kNoLimit;  // Larger requests take a block whole.
  size_t least_rest = kGranule;   // A smaller rest is not split off.
  size_t alignment = 0;           // It applies to blocks of 2 MiB or more, where they still fit.
};

}  // namespace keel::memory
