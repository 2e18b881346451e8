#include "runtime/settings.h"

#include <map>

#include "runtime/error.h"
#include "runtime/visibility.h"
#include "support.h"

namespace keel::test {
namespace {

Settings read(const std::map<std::string, std::string>& variables) { return Settings::read(environment_of(variables)); }

TEST(Settings, UnsetAndEmptyVariablesGiveTheDefaults) {
  const Settings settings = read({{"KEEL_DRIVER", ""}, {"KEEL_MEMORY", " "}});
  EXPECT_EQ(settings.driver, "host");
  EXPECT_EQ(settings.devices, 0);
  EXPECT_EQ(settings.memory, 0);
  EXPECT_FALSE(settings.launch_blocking);
}

TEST(Settings, TheDeviceCountFollowsTorchrunUnlessGiven) {
  EXPECT_EQ(read({{"LOCAL_WORLD_SIZE", "4"}}).devices, 4);
  EXPECT_EQ(read({{"LOCAL_WORLD_SIZE", "4"}, {"KEEL_DEVICES", " 2, "}}).devices, 2);
}

TEST(Settings, SizesMayBeWrittenInManyWays) {
  EXPECT_EQ(read({{"KEEL_MEMORY", "512MiB"}}).memory, 512 * kMiB);
  EXPECT_EQ(read({{"KEEL_MEMORY", "16 GB"}}).memory, 16 * kGiB);
  EXPECT_EQ(read({{"KEEL_MEMORY", "8Gi"}}).memory, 8 * kGiB);
  EXPECT_EQ(read({{"KEEL_MEMORY", "1.5g,"}}).memory, 1536 * kMiB);
  EXPECT_EQ(read({{"KEEL_MEMORY", "4194304"}}).memory, 4 * kMiB);
}

TEST(Settings, BooleansIgnoreCase) {
  EXPECT_TRUE(read({{"KEEL_LAUNCH_BLOCKING", "True"}}).launch_blocking);
  EXPECT_FALSE(read({{"KEEL_LAUNCH_BLOCKING", "OFF"}}).launch_blocking);
}

TEST(Settings, ABadValueIsNamedWithWhatIsAccepted) {
  const std::multimap<std::string, std::string> bad{
      {"KEEL_DEVICES", "0"},     {"KEEL_DEVICES", "two"},          {"KEEL_DEVICES", "65"},
      {"KEEL_DEVICES", "1.5"},   {"KEEL_MEMORY", "-1g"},           {"KEEL_MEMORY", "512"},
      {"KEEL_MEMORY", "GiB"},    {"KEEL_MEMORY", "1.2.3g"},        {"KEEL_MEMORY", "9999999t"},
      {"KEEL_MEMORY", "4 gigs"}, {"KEEL_LAUNCH_BLOCKING", "maybe"}};
  for (const auto& variable : bad) {
    EXPECT_TRUE(throws<BadSetting>([&] { read({variable}); },
                                   concat(variable.first, "='", variable.second, "' is not valid: expected")));
  }
}

TEST(Settings, SpacesAroundALibrarysNameAreDropped) { EXPECT_EQ(read({{"KEEL_KERNELS", " aten "}}).kernels, "aten"); }

TEST(Visibility, AListEndsAtItsFirstWrongEntry) {
  EXPECT_EQ(visible_ascend_devices("0,2, 3", 4), (std::vector{0, 2}));
  EXPECT_EQ(visible_ascend_devices("1,32,2", 4), std::vector{1});
  EXPECT_TRUE(visible_ascend_devices("1,0", 4).empty());
  EXPECT_EQ(visible_devices("3, 1", 4), (std::vector{3, 1}));
  EXPECT_EQ(visible_devices("2,-1,0", 4), std::vector{2});
  EXPECT_EQ(visible_devices("0,4,1", 4), std::vector{0});
  EXPECT_EQ(visible_devices("1gpu,GPU-" + uuid_of_device(2), 4), (std::vector{1, 2}));
}

TEST(Visibility, SomeListsLeaveNoDevice) {
  for (const char* list : {"", "none", "1,1", "GPU-0"}) {
    EXPECT_TRUE(visible_devices(list, 4).empty()) << list;
  }
}

}  // namespace
}  // namespace keel::test
