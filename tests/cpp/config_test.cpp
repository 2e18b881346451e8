#include <random>

#include "allocator_fixture.h"

namespace keel::test {
namespace {

using memory::Config;

Config read(const std::map<std::string, std::string>& variables, std::vector<std::string>& warnings) {
  return Config::read(environment_of(variables), warnings);
}

TEST(Config, KeelsVariableWinsAndPyTorchsServeOtherwise) {
  std::vector<std::string> warnings;
  EXPECT_FALSE(read({{"KEEL_ALLOC_CONF", "policy:cuda"}, {"PYTORCH_ALLOC_CONF", "expandable_segments:True"}}, warnings)
                   .expandable_segments);
  EXPECT_EQ(read({{"PYTORCH_CUDA_ALLOC_CONF", "per_process_memory_fraction:0.5"}}, warnings).memory_fraction, 0.5);
  EXPECT_TRUE(
      throws<BadSetting>([&] { read({{"PYTORCH_ALLOC_CONF", "oops"}}, warnings); }, "PYTORCH_ALLOC_CONF='oops'"));
}

TEST(Config, SpacesLetterCaseAndATrailingCommaAreAccepted) {
  const Config config = config_of(" policy : CUDA , expandable_segments:true, max_split_size_mb: 64,");
  EXPECT_TRUE(config.policy == memory::Policy::kCuda && config.expandable_segments);
  EXPECT_EQ(config.max_split_size, 64 * kMiB);
}

TEST(Config, AListOfDivisionsSetsTheRangeThatStartsAtEachSize) {
  const auto divisions = config_of("roundup_power2_divisions:[256:1,512:2,1024:4,>:8],policy:cuda").divisions;
  EXPECT_EQ(divisions, (std::array<size_t, 16>{1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 4, 8, 8, 8, 8, 8}));
}

TEST(Config, ANewStringResetsOnlySomeSettings) {
  std::vector<std::string> warnings;
  const Config config = config_of("policy:cuda,max_split_size_mb:64,expandable_segments:True").updated("", warnings);
  EXPECT_TRUE(config.expandable_segments);
  EXPECT_EQ(config.max_split_size, memory::kNoLimit);
}

TEST(Config, ASettingWithNoEffectWarnsOnce) {
  std::vector<std::string> warnings;
  Config().updated("backend:native,max_split_size_mb:64", warnings).updated("backend:native", warnings);
  EXPECT_EQ(warnings,
            (std::vector<std::string>{"The allocator setting backend has no effect in Keel",
                                      "The allocator setting max_split_size_mb has no effect under policy:compact"}));
}

TEST(Config, AMistakeIsNamed) {
  const std::map<std::string, std::string> messages{
      {"expandable_segment:True", "the nearest is 'expandable_segments'"},
      {"max_split_size:64", "the nearest is 'max_split_size_mb'"},
      {"policy:rocm", "expected compact or cuda or ascend"},
      {"expandable_segments=True", "expected key:value"},
      {"max_split_size_mb:10", "at least the large segment size, 20"},
      {"max_split_size_mb:30,large_segment_size_mb:40", "at least the large segment size, 40"},
      {"garbage_collection_threshold:1", "above 0 and below 1"},
      {"per_process_memory_fraction:nan", "from 0 to 1"},
      {"roundup_power2_divisions:[256:3]", "a power of two"},
      {"policy:ascend,expandable_segments:True,max_split_size_mb:64", "excludes"}};
  for (const auto& message : messages) {
    EXPECT_TRUE(throws<BadSetting>([&] { config_of(message.first); }, message.second)) << message.first;
  }
}

TEST(Config, AnyTextIsAcceptedOrRefusedCleanly) {
  const std::array pieces{
      "policy", "cuda", "roundup_power2_divisions", "max_split_size_mb", ":", ":", ":", ",", "[", "]", ">", " ", "0",
      "4",      "-1",   "18446744073709551615"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  int accepted = 0;
  for (int attempt = 0; attempt < 3000; ++attempt) {
    std::string text = attempt % 2 == 0 ? "roundup_power2_divisions:" : "";
    for (auto length = random() % 9; length > 0; --length) {
      text += pieces.at(random() % pieces.size());
    }
    accepted += throws<BadSetting>([&] { config_of(text); }, "") ? 0 : 1;
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace keel::test
