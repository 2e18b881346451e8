#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/bytes.h"
#include "runtime/settings.h"

namespace keel::memory {

inline constexpr size_t kNoLimit = SIZE_MAX;

enum class Policy : uint8_t { kCompact, kCuda, kAscend };

std::string_view name_of(Policy policy);

// The allocators' settings, in PyTorch's `key:value,key:value` syntax. Sizes are in bytes.
struct Config {
  // Reads KEEL_ALLOC_CONF, or else the first of PyTorch's variables that is set. Under --cuda the default policy is
  // cuda. Under --npu it is ascend, and other vendors' variables are not read.
  static Config read(const Environment& environment, std::vector<std::string>& warnings);

  // Returns these settings with those in `text` applied. Throws BadSetting, and warns of each that has no effect. As in
  // PyTorch, the split sizes, divisions and collection threshold go back to their defaults unless `text` names them.
  Config updated(std::string_view text, std::vector<std::string>& warnings) const;

  static std::vector<std::string_view> keys();

  bool pinned_expandable() const { return pin_memory_expandable_segments.value_or(policy == Policy::kCompact); }

  std::string text;  // This text was applied last.
  Policy policy = Policy::kCompact;
  double memory_fraction = 1;
  bool throw_on_oom = false;
  bool lazy_reclaim = false;
  bool uncached = false;

  // These apply under the policies cuda and ascend.
  bool expandable_segments = false;
  std::optional<size_t> large_segment_size;
  size_t max_split_size = kNoLimit;
  std::optional<size_t> max_non_split_rounding;
  double garbage_collection_threshold = 0;
  std::array<size_t, 16> divisions{};  // Entry i is for sizes from 2^i MiB on.

  // These apply under the policy ascend.
  size_t base_alignment = 16 * kKiB;
  bool gigabyte_pages = false;
  std::optional<size_t> segment_size;

  // These apply to pinned memory.
  std::optional<bool> pin_memory_expandable_segments;
  bool pinned_background_threads = false;
  size_t pinned_max_round_threshold = kNoLimit;
  size_t pinned_max_cached_size = kNoLimit;
  size_t pinned_reserve_segment_size = 0;
};

}  // namespace keel::memory
