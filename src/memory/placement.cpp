#include "memory/placement.h"

#include <algorithm>
#include <bit>

namespace keel::memory {
namespace {

// Ascend's kernels may read this far past the end of a tensor.
constexpr size_t kAscendPad = 32;

constexpr size_t kSmallSegment = 2 * kMiB;
constexpr size_t kLargeSegment = 20 * kMiB;
constexpr size_t kLargestSharing = 10 * kMiB;

}  // namespace

size_t vendor_block_size(const Config& config, size_t bytes) {
  const size_t size = bytes + (config.policy == Policy::kAscend ? kAscendPad : 0);
  const size_t range = std::min<size_t>(std::bit_width(std::max<size_t>(size / kMiB, 1)), config.divisions.size()) - 1;
  const size_t divisions = config.divisions.at(range);
  return round_up(size, divisions > 1 && size > kGranule * divisions ? std::bit_floor(size) / divisions : kGranule);
}

Placement Placement::of(const Config& config, const Device& device, bool small) {
  const bool exact = config.policy != Policy::kCompact;
  const bool ascend = config.policy == Policy::kAscend;
  const bool paged = device.driver().virtual_memory != nullptr && (!exact || config.expandable_segments);
  const size_t capacity = device.info().total_memory;

  Placement placement{.exact = exact};
  size_t page_size = kSmallSegment;
  placement.shared_below = kLargestSharing;
  placement.shared_segment = small ? kSmallSegment : kLargeSegment;
  if (exact && !small) {
    placement.shared_segment = config.large_segment_size.value_or(kLargeSegment);
    page_size =
        config.large_segment_size.value_or(ascend ? config.segment_size.value_or(kLargeSegment) : kLargeSegment);
    placement.max_split = config.max_split_size;
    placement.max_rounding = config.max_non_split_rounding.value_or(placement.shared_segment);
    if (ascend && config.gigabyte_pages) {
      page_size = placement.shared_segment = placement.segment_step = kGiB;
    }
    if (!paged) {
      placement.split_below = config.max_split_size;
      placement.least_rest = kLargestSmallBlock + 1;
    }
  }
  if (paged) {
    placement.page_size = round_up(page_size, device.info().page_granularity);
    // Compact moves pages in place of failing, which takes spare addresses.
    placement.range_size = exact ? capacity + (capacity / 8) : 2 * capacity;
    placement.alignment = ascend ? config.base_alignment : 0;
  }
  return placement;
}

}  // namespace keel::memory
