// The guard on pinned pages, with real faults and real streams.

#include "sanitizer/sanitizer.h"

#include <sys/mman.h>

#include <csignal>
#include <thread>

#include "support.h"

namespace keel::test {
namespace {

using namespace sanitizer;

class PinnedPages : public ::testing::Test {
 protected:
  static constexpr size_t kSize = 64 * kKiB;

  PinnedPages() { sanitizer.allocate(block, kSize, Actor::host()); }

  ~PinnedPages() override {
    sanitizer.free(block);
    munmap(block, 2 * kSize);
  }

  void copy(size_t offset, size_t size, KeelCopyKind kind, int stream = 0) {
    const bool download = kind == KEEL_DEVICE_TO_HOST;
    const Access pinned{.bytes = {block + offset, size}, .mode = download ? Access::kWrite : Access::kRead};
    sanitizer.launch_pinned_copy({.device = 0, .stream = stream}, "copy", pinned, /*has_values=*/true, [&](void* twin) {
      void* far = &on_device[offset];
      device.stream(stream).copy(download ? twin : far, download ? far : twin, size, kind);
    });
  }

  void synchronize(int stream = 0) {
    const Clock clock = sanitizer.clock_of({.device = 0, .stream = stream});
    device.stream(stream).drain();
    sanitizer.order_after(Actor::host(), clock);
  }

  volatile char& at(size_t offset) { return block[offset]; }

  char* block =
      static_cast<char*>(mmap(nullptr, 2 * kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::vector<char> on_device = std::vector<char>(kSize, 7);
  Device device{host_driver(), options(64 * kMiB), 0};
  Sanitizer sanitizer{
      {.locate = [] { return nullptr; }, .announce = [](const Report&) {}, .flights_changed = [](bool) {}}};
};

TEST_F(PinnedPages, ADownloadArrivesWhenTheHostIsOrderedAfterIt) {
  copy(100, 5000, KEEL_DEVICE_TO_HOST);
  at(99) = 1;
  synchronize();
  EXPECT_EQ(std::vector<int>({at(99), at(100), at(5099), at(5100)}), std::vector({1, 7, 7, 0}));
  EXPECT_TRUE(sanitizer.reports().empty());
}

TEST_F(PinnedPages, AnUploadTakesTheBytesOfAnEarlierDownloadThatHasNotArrived) {
  at(0) = 3;
  at(20) = 3;
  copy(10, 10, KEEL_DEVICE_TO_HOST);
  device.stream(0).drain();
  std::ranges::fill(on_device, 0);
  copy(0, 30, KEEL_HOST_TO_DEVICE);
  synchronize();
  EXPECT_EQ(std::vector<int>({on_device[0], on_device[10], on_device[19], on_device[20]}), std::vector({3, 7, 7, 3}));
}

TEST_F(PinnedPages, AnUploadMayBeReadButNotWritten) {
  copy(0, kSize, KEEL_HOST_TO_DEVICE);
  device.stream(0).drain();
  EXPECT_EQ(at(5), 0);
  EXPECT_TRUE(sanitizer.reports().empty());
  at(5) = 1;
  ASSERT_EQ(sanitizer.reports().size(), 1);
  EXPECT_TRUE(sanitizer.reports()[0].second.written);
}

TEST_F(PinnedPages, AnEarlyReadIsReportedAndSeesWhatHasArrived) {
  copy(0, kSize, KEEL_DEVICE_TO_HOST);
  device.stream(0).drain();
  EXPECT_EQ(at(5), 7);
  EXPECT_EQ(sanitizer.reports().size(), 1);
}

TEST_F(PinnedPages, ASystemCallMayUseTheRestOfAPage) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  copy(100, 10'000, KEEL_DEVICE_TO_HOST);
  copy(20'000, 10, KEEL_HOST_TO_DEVICE);
  EXPECT_EQ(write(ends[1], block, 100), 100);
  EXPECT_EQ(read(ends[0], block + 20'010, 100), 100);
  std::ranges::for_each(ends, close);
  synchronize();
  EXPECT_TRUE(sanitizer.reports().empty());
}

TEST_F(PinnedPages, SmallCopiesThatFillAPageGuardIt) {
  for (size_t offset = 0; offset < GuardedBlock::page_size(); offset += 256) {
    copy(offset, 256, KEEL_DEVICE_TO_HOST);
  }
  device.stream(0).drain();
  EXPECT_EQ(at(5), 7);
  EXPECT_EQ(sanitizer.reports().size(), 1);
}

TEST_F(PinnedPages, ThreadsThatEachWaitForTheirOwnCopiesAreNotReported) {
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int stream = 0; stream < 4; ++stream) {
      threads.emplace_back([this, stream] {
        const size_t offset = stream * kSize / 4;
        for (char round = 0; round < 100; ++round) {
          on_device[offset] = round;
          copy(offset, kSize / 4, KEEL_DEVICE_TO_HOST, stream);
          synchronize(stream);
          EXPECT_EQ(at(offset), round);
        }
      });
    }
  }
  EXPECT_TRUE(sanitizer.reports().empty());
}

TEST_F(PinnedPages, AnotherFaultReachesTheHandlerThatWasThere) {
  const auto crash = [this] {
    std::signal(SIGSEGV, [](int) { _exit(42); });
    copy(0, kSize, KEEL_DEVICE_TO_HOST);
    *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(crash(), ::testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace keel::test
