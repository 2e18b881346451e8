// Loading drivers, and the host driver's memory.

#include <cstring>
#include <fstream>

#include "runtime/error.h"
#include "support.h"

namespace keel::test {
namespace {

// The kernel's flags for the mapping that holds an address.
std::string mapping_flags(const void* address) {
  std::ifstream maps("/proc/self/smaps");
  bool inside = false;
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    uintptr_t begin = 0;
    uintptr_t end = 0;
    char dash = 0;
    if (fields >> std::hex >> begin >> dash >> end && dash == '-') {
      inside = begin <= reinterpret_cast<uintptr_t>(address) && reinterpret_cast<uintptr_t>(address) < end;
    } else if (inside && line.starts_with("VmFlags:")) {
      return line;
    }
  }
  return "";
}

TEST(Loader, FindsABundledDriverByNameAndAnyByPath) {
  const std::filesystem::path library = KEEL_HOST_DRIVER;
  EXPECT_EQ(Driver::find("host", library.parent_path()), library);
  EXPECT_EQ(Driver::find(library, "/nowhere"), library);
  EXPECT_TRUE(throws<BadSetting>([&] { Driver::find("hots", library.parent_path()); },
                                 "'hots' is not valid: expected ascend, cuda, host"));
}

TEST(Loader, RefusesAFileThatIsNoDriver) {
  EXPECT_TRUE(throws<Error>([] { Driver::load(__FILE__); }, "cannot load the driver"));
  EXPECT_TRUE(throws<Error>([] { Driver::load("libm.so.6"); }, "is not a Keel driver"));
}

TEST(Loader, RefusesAnotherMajorVersion) {
  KeelDriver table = static_cast<const KeelDriver&>(host_driver());
  table.major = KEEL_DRIVER_MAJOR + 1;
  EXPECT_TRUE(throws<Error>([&] { const Driver driver(table); }, "major version 2"));
}

TEST(Loader, NamesAMissingFunction) {
  KeelDriver table = static_cast<const KeelDriver&>(host_driver());
  table.event_query = nullptr;
  EXPECT_TRUE(throws<Error>([&] { const Driver driver(table); }, "event_query"));
}

TEST(Loader, TakesAShorterOrLongerTable) {
  struct {
    KeelDriver table = static_cast<const KeelDriver&>(host_driver());
    void* addition = nullptr;
  } longer;
  longer.table.struct_size = sizeof(longer);
  EXPECT_NE(Driver(longer.table).virtual_memory, nullptr);
  longer.table.struct_size = offsetof(KeelDriver, virtual_memory);
  EXPECT_EQ(Driver(longer.table).virtual_memory, nullptr);
}

TEST(HostMemory, EachDeviceHasItsOwnCapacity) {
  const Driver& driver = host_driver();
  const Device first(driver, options(8 * kMiB, 2), 0);
  const Device second(driver, options(8 * kMiB, 2), 1);
  void* address = nullptr;
  void* unused = nullptr;
  ASSERT_EQ(driver.memory_allocate(first.handle(), (6 * kMiB) + 1, &address), KEEL_OK);
  std::memset(address, 1, (6 * kMiB) + 1);
  EXPECT_EQ(driver.memory_allocate(first.handle(), 2 * kMiB, &unused), KEEL_OUT_OF_MEMORY);
  EXPECT_EQ(second.free_memory(), 8 * kMiB);
  driver.memory_free(first.handle(), address, (6 * kMiB) + 1);
  EXPECT_EQ(first.free_memory(), 8 * kMiB);
  EXPECT_TRUE(throws<Error>([&] { const Device third(driver, options(8 * kMiB, 2), 2); }, "no device has this index"));
}

TEST(HostMemory, PagesCountAgainstTheCapacityAndStayOutOfForkedChildren) {
  const Device device(host_driver(), options(4 * kMiB), 0);
  const KeelVirtualMemory& pages = *host_driver().virtual_memory;
  void* range = nullptr;
  KeelPage* page = nullptr;
  ASSERT_EQ(pages.range_reserve(device.handle(), kGiB, &range), KEEL_OK);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(range) % device.info().page_granularity, 0);
  ASSERT_EQ(pages.page_create(device.handle(), 2 * kMiB, &page), KEEL_OK);
  ASSERT_EQ(pages.page_map(device.handle(), range, 2 * kMiB, page), KEEL_OK);
  std::memset(range, 1, 2 * kMiB);
  EXPECT_EQ(device.free_memory(), 2 * kMiB);
  EXPECT_NE(mapping_flags(range).find(" dc"), std::string::npos);

  pages.page_unmap(device.handle(), range, 2 * kMiB);
  EXPECT_EQ(mapping_flags(range).find(" wr"), std::string::npos);
  pages.page_destroy(device.handle(), page, 2 * kMiB);
  pages.range_free(device.handle(), range, kGiB);
  EXPECT_EQ(device.free_memory(), 4 * kMiB);
}

}  // namespace
}  // namespace keel::test
