// Settings come from users, so any text must either be accepted or get a BadSetting.

#include <random>

#include "memory/allocator.h"
#include "support.h"

namespace keel::test {
namespace {

constexpr std::array kSettingNames{"policy",
                                   "expandable_segments",
                                   "max_split_size_mb",
                                   "max_non_split_rounding_mb",
                                   "large_segment_size_mb",
                                   "garbage_collection_threshold",
                                   "roundup_power2_divisions",
                                   "per_process_memory_fraction",
                                   "base_addr_aligned_kb",
                                   "page_size",
                                   "segment_size_mb",
                                   "multi_stream_lazy_reclaim",
                                   "pin_memory_expandable_segments",
                                   "pinned_reserve_segment_size_mb",
                                   "backend"};
constexpr std::array kSettingValues{"cuda",
                                    "ascend",
                                    "compact",
                                    "True",
                                    "false",
                                    "0",
                                    "1",
                                    "2",
                                    "4",
                                    "16",
                                    "20",
                                    "64",
                                    "512",
                                    "-1",
                                    "0.5",
                                    "1e308",
                                    "nan",
                                    "inf",
                                    "1g",
                                    "16 GB",
                                    "18446744073709551615",
                                    "17592186044416",
                                    "[256:1,512:2,>:8]",
                                    "[1:",
                                    "[>:4]",
                                    "[]",
                                    ""};

std::string random_text(std::mt19937& random, bool with_names) {
  const auto one_of = [&](const auto& choices) { return choices.at(random() % choices.size()); };
  std::string text = with_names ? "" : one_of(kSettingValues);
  for (size_t count = with_names ? random() % 4 : 0; count > 0; --count) {
    text += concat(one_of(kSettingNames), ":", one_of(kSettingValues), ",");
  }
  while (random() % 4 == 0) {
    const size_t position = random() % (text.size() + 1);
    random() % 2 == 0 ? text.erase(position, 1 + (random() % 3))
                      : text.insert(position, 1, static_cast<char>(1 + (random() % 255)));
  }
  return text;
}

TEST(SettingsFuzz, AnyAllocatorSettingsAreRefusedOrWork) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  Device device(host_driver(), options(64 * kMiB), 0);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    const std::string text = concat(round % 2 == 0 ? "policy:ascend," : "", random_text(random, /*with_names=*/true));
    SCOPED_TRACE(text);
    try {
      std::vector<std::string> warnings;
      memory::Allocator allocator(device, memory::Config::read(environment_of({{"KEEL_ALLOC_CONF", text}}), warnings));
      ++accepted;
      allocator.free(allocator.allocate(1 + (random() % (8 * kMiB)), device.stream(0)));
      allocator.check_invariants();
    } catch (const BadSetting& error) {
      EXPECT_NE(std::string(error.what()).find("KEEL_ALLOC_CONF"), std::string::npos);
    } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): a setting may make every segment too large.
    }
  }
  EXPECT_GT(accepted, 150);
}

TEST(SettingsFuzz, AnyVariableIsRefusedByNameOrInRange) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 5000; ++round) {
    for (const char* name : {"KEEL_DEVICES", "KEEL_MEMORY", "KEEL_SANITIZE"}) {
      try {
        const Settings settings = Settings::read(environment_of({{name, random_text(random, /*with_names=*/false)}}));
        EXPECT_TRUE(settings.devices >= 0 && settings.devices <= kMaxDevices && settings.memory <= 4096 * kGiB);
      } catch (const BadSetting& error) {
        EXPECT_TRUE(std::string(error.what()).starts_with(name));
      }
    }
  }
}

}  // namespace
}  // namespace keel::test
