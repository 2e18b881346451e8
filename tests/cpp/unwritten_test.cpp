#include "sanitizer/unwritten.h"

#include "random_views.h"
#include "runtime/gate.h"
#include "sanitizer/limits.h"
#include "sanitizer/poison.h"
#include "sanitizer/unwritten_tracker.h"
#include "support.h"

namespace keel::test {
namespace {

using namespace sanitizer;

constexpr sanitizer::Allocation kOrigin{.owner = {.device = 0, .stream = 0}, .size = 1, .place = nullptr};

void compare_with_a_set_of_bytes(Unwritten& unwritten, uintptr_t base) {
  std::mt19937 random(base);
  View::Bytes model;
  for (int round = 0; round < 4000; ++round) {
    const View view = View::random(random, base);
    if (round % 2 == 0) {
      unwritten.add(view.footprint(), kOrigin);
      model |= view.bytes();
    } else {
      unwritten.remove(view.footprint());
      model &= ~view.bytes();
    }
    const View read = View::random(random, base);
    ASSERT_EQ(unwritten.find(read.footprint()).has_value(), (model & read.bytes()).any()) << round;
    View::Bytes listed;
    for (const Unwritten::Run& run : unwritten.between(base, base + View::kSpace)) {
      for (uintptr_t byte = run.begin; byte < run.end; ++byte) {
        listed.set(byte - base);
      }
    }
    ASSERT_EQ(listed, model) << round;
  }
}

TEST(UnwrittenBytes, AgreeWithASet) {
  Unwritten unwritten;
  compare_with_a_set_of_bytes(unwritten, 4096);
}

TEST(UnwrittenBytes, ACopyTakesItsSourcesState) {
  Unwritten unwritten;
  unwritten.add(Footprint(110, 10), kOrigin);
  unwritten.add(Footprint(200, 50), kOrigin);
  unwritten.copy(200, 100, 40);
  EXPECT_FALSE(unwritten.find(Footprint(200, 10)));
  EXPECT_TRUE(unwritten.covers(Footprint(210, 10)));
  EXPECT_FALSE(unwritten.find(Footprint(220, 20)));
  EXPECT_TRUE(unwritten.covers(Footprint(240, 10)));
}

TEST(UnwrittenBytes, AWriteOfTooManyPiecesCountsForAllThatItSpans) {
  constexpr int64_t kRows = 1'000'000;
  const View column{.begin = 4096, .item = 1, .sizes = {kRows}, .strides = {2}};
  Unwritten unwritten;
  unwritten.add(Footprint(column.begin, (2 * kRows) - 1), kOrigin);
  unwritten.remove(column.footprint());
  EXPECT_TRUE(unwritten.none());
  EXPECT_EQ(take_limits().size(), 1);
}

TEST(UnwrittenBytes, UpdatesKeepTheirOrderBehindOneThatWaitsForItsStream) {
  Device device(host_driver(), options(kMiB), 0);
  UnwrittenTracker tracker;
  std::vector<int> order;
  Gate gate;
  gate.hold(device.stream(0), std::chrono::seconds(20));
  for (int number = 0; number < 300; ++number) {
    const auto update = [&order, number](Unwritten&) { order.push_back(number); };
    number % 3 == 2 ? tracker.add(update) : tracker.add_after(device.stream(number % 3), [] {}, update);
  }
  EXPECT_FALSE(tracker.try_now([](Unwritten&) { return true; }));
  gate.open();
  device.drain();
  EXPECT_TRUE(tracker.is_idle());
  EXPECT_EQ(order.size(), 300);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(Poison, IsFoundWhereItHasNotBeenOverwritten) {
  const SourceLocation* place = SourceLocation::of({.file = "a.py", .line = 3, .function = {}, .node = {}});
  std::vector<std::byte> memory(kMiB);
  poison(memory, place);
  std::fill_n(memory.begin(), 4 * kKiB, std::byte{1});
  const auto runs = find_poison(memory);
  ASSERT_EQ(runs.size(), 1);
  EXPECT_EQ(runs[0].end - runs[0].begin, 4 * kKiB);
  EXPECT_EQ(runs[0].origin.place, place);
}

}  // namespace
}  // namespace keel::test
