#include "memory/config.h"

#include <algorithm>
#include <numeric>

#include "memory/config_value.h"
#include "runtime/error.h"
#include "runtime/text.h"

namespace keel::memory {
namespace {

// Where a setting has an effect.
enum class Scope : uint8_t { kEverywhere, kNowhere, kVendorPolicies, kAscend, kBucketedPinned };

struct Option {
  std::string_view key;
  Scope scope;
  void (*apply)(Config& config, ConfigValue value);
};

using Value = ConfigValue;

void check_flag(Config& /*config*/, Value value) { value.flag(); }
void set_throw_on_oom(Config& config, Value value) { config.throw_on_oom = value.flag(); }

// NOLINTBEGIN(modernize-use-designated-initializers): a table reads better in columns.
// clang-format off
constexpr auto kOptions = std::to_array<Option>({
    {"policy", Scope::kEverywhere, [](Config& c, Value v) { c.policy = Policy(v.choice({"compact", "cuda", "ascend"})); }},
    {"per_process_memory_fraction", Scope::kEverywhere, [](Config& c, Value v) { c.memory_fraction = v.fraction(true); }},
    {"throw_on_cudamalloc_oom", Scope::kEverywhere, set_throw_on_oom},
    {"throw_on_npumalloc_oom", Scope::kEverywhere, set_throw_on_oom},
    {"multi_stream_lazy_reclaim", Scope::kEverywhere, [](Config& c, Value v) { c.lazy_reclaim = v.flag(); }},
    {"expandable_segments", Scope::kVendorPolicies, [](Config& c, Value v) { c.expandable_segments = v.flag(); }},
    {"large_segment_size_mb", Scope::kVendorPolicies, [](Config& c, Value v) { c.large_segment_size = v.mebibytes(11); }},
    {"max_split_size_mb", Scope::kVendorPolicies, [](Config& c, Value v) { c.max_split_size = v.mebibytes(0); }},
    {"max_non_split_rounding_mb", Scope::kVendorPolicies, [](Config& c, Value v) { c.max_non_split_rounding = v.mebibytes(0); }},
    {"garbage_collection_threshold", Scope::kVendorPolicies, [](Config& c, Value v) { c.garbage_collection_threshold = v.fraction(false); }},
    {"roundup_power2_divisions", Scope::kVendorPolicies, [](Config& c, Value v) { c.divisions = v.divisions(); }},
    {"base_addr_aligned_kb", Scope::kAscend, [](Config& c, Value v) { c.base_alignment = v.number(0, 16) * kKiB; }},
    {"page_size", Scope::kAscend, [](Config& c, Value v) { c.gigabyte_pages = v.choice({"1g"}) == 0; }},
    {"segment_size_mb", Scope::kAscend, [](Config& c, Value v) { c.segment_size = v.mebibytes(20, 512); }},
    {"pin_memory_expandable_segments", Scope::kEverywhere, [](Config& c, Value v) { c.pin_memory_expandable_segments = v.flag(); }},
    {"pinned_use_background_threads", Scope::kBucketedPinned, [](Config& c, Value v) { c.pinned_background_threads = v.flag(); }},
    {"pinned_max_round_threshold_mb", Scope::kBucketedPinned, [](Config& c, Value v) { c.pinned_max_round_threshold = v.mebibytes(0); }},
    {"pinned_max_cached_size_mb", Scope::kBucketedPinned, [](Config& c, Value v) { c.pinned_max_cached_size = v.mebibytes(0); }},
    {"pinned_reserve_segment_size_mb", Scope::kBucketedPinned, [](Config& c, Value v) { c.pinned_reserve_segment_size = v.mebibytes(0); }},
    {"backend", Scope::kNowhere, [](Config&, Value v) { v.choice({"native", "cudaMallocAsync"}); }},
    {"pinned_num_register_threads", Scope::kNowhere, [](Config&, Value v) { v.number(1, 128); }},
    {"release_lock_on_cudamalloc", Scope::kNowhere, check_flag},
    {"release_lock_on_npumalloc", Scope::kNowhere, check_flag},
    {"pinned_mem_register", Scope::kNowhere, check_flag},
    {"pinned_use_cuda_host_register", Scope::kNowhere, check_flag},
    {"graph_capture_record_stream_reuse", Scope::kNowhere, check_flag},
    {"pinned_free_catch_all", Scope::kNowhere, check_flag},
});
// clang-format on
// NOLINTEND(modernize-use-designated-initializers)

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);  // NOLINT(modernize-use-ranges): that form is C++23.
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

const Option& find_option(std::string_view key) {
  const auto distance = [&](const Option& option) { return edit_distance(key.substr(0, 64), option.key); };
  const Option& nearest = *std::ranges::min_element(kOptions, {}, distance);
  if (nearest.key != key) {
    throw BadSetting("there is no setting '", key, "'; the nearest is '", nearest.key, "'");
  }
  return nearest;
}

// The result is empty if the setting has an effect.
std::string why_unused(const Option& option, const Config& config) {
  if (option.scope == Scope::kNowhere) {
    return "in Keel";
  }
  if ((option.scope == Scope::kVendorPolicies && config.policy == Policy::kCompact) ||
      (option.scope == Scope::kAscend && config.policy != Policy::kAscend)) {
    return concat("under policy:", name_of(config.policy));
  }
  return option.scope == Scope::kBucketedPinned && config.pinned_expandable()
             ? "with expandable pinned memory (pin_memory_expandable_segments)"
             : "";
}

void check_together(const Config& config) {
  const size_t large_segment = config.large_segment_size.value_or(20 * kMiB);
  const auto check_size = [&](const char* key, size_t size) {
    if (size < large_segment) {
      throw BadSetting(key, ":", size / kMiB, " is not valid: expected at least the large segment size, ",
                       large_segment / kMiB);
    }
  };
  check_size("max_split_size_mb", config.max_split_size);
  check_size("max_non_split_rounding_mb", config.max_non_split_rounding.value_or(large_segment));
  if (config.policy == Policy::kAscend && config.expandable_segments &&
      (config.max_split_size != kNoLimit || config.garbage_collection_threshold != 0)) {
    throw BadSetting("under policy:ascend, expandable_segments excludes max_split_size_mb and ",
                     "garbage_collection_threshold");
  }
}

}  // namespace

std::string_view name_of(Policy policy) { return std::array{"compact", "cuda", "ascend"}.at(static_cast<int>(policy)); }

std::vector<std::string_view> Config::keys() {
  std::vector<std::string_view> all(kOptions.size());
  std::ranges::transform(kOptions, all.begin(), &Option::key);
  return all;
}

Config Config::read(const Environment& environment, std::vector<std::string>& warnings) {
  Config defaults;
  const Settings settings = Settings::read(environment);
  const Policy unless_cuda = settings.as_npu ? Policy::kAscend : Policy::kCompact;
  defaults.policy = settings.as_cuda ? Policy::kCuda : unless_cuda;
  defaults.uncached = settings.uncached;
  for (const char* variable : {"KEEL_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF",
                               "PYTORCH_NPU_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}) {
    const char* text = environment(variable);
    const std::string_view name = variable;
    const bool is_anothers = settings.as_npu && (name.starts_with("PYTORCH_CUDA") || name.starts_with("PYTORCH_HIP"));
    if (text == nullptr || trim(text).empty() || is_anothers) {
      continue;
    }
    try {
      return defaults.updated(text, warnings);
    } catch (const BadSetting& error) {
      throw BadSetting(variable, "='", text, "': ", error.what());
    }
  }
  return defaults;
}

Config Config::updated(std::string_view text, std::vector<std::string>& warnings) const {
  Config config = *this;
  config.text = text;
  config.max_split_size = kNoLimit;
  config.max_non_split_rounding.reset();
  config.garbage_collection_threshold = 0;
  config.divisions = {};

  const std::vector<ConfigValue> values = ConfigValue::split(text);
  for (const ConfigValue& value : values) {
    find_option(value.key).apply(config, value);
  }
  check_together(config);
  for (const ConfigValue& value : values) {
    const std::string where = why_unused(find_option(value.key), config);
    const std::string warning = concat("The allocator setting ", value.key, " has no effect ", where);
    if (!where.empty() && std::ranges::find(warnings, warning) == warnings.end()) {
      warnings.push_back(warning);
    }
  }
  return config;
}

}  // namespace keel::memory
