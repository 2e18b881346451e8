#include "runtime/region.h"

#include <array>
#include <set>

#include "runtime/serial_executor.h"
#include "support.h"

namespace keel::test {
namespace {

template <class Body>
void in_region(int size, Body body) {
  Region::run([](void* data) { (*static_cast<Body*>(data))(Region::member()->number); }, &body, size, size);
}

TEST(Region, EachMemberRunsOnceAndTheFirstIsTheCaller) {
  std::array<int, 5> runs{};
  std::thread::id first;
  in_region(5, [&](int number) {
    ++runs.at(number);
    if (number == 0) {
      first = std::this_thread::get_id();
    }
  });
  EXPECT_EQ(runs, (std::array{1, 1, 1, 1, 1}));
  EXPECT_EQ(first, std::this_thread::get_id());
  EXPECT_EQ(Region::member(), nullptr);
}

TEST(Region, NoMemberPassesABarrierBeforeAllReachIt) {
  std::array<int, 4> rounds{};
  in_region(4, [&](int number) {
    for (int round = 1; round <= 20; ++round) {
      rounds.at(number) = round;
      Region::member()->region->barrier();
      EXPECT_EQ(std::ranges::count(rounds, round), 4);
      Region::member()->region->barrier();
    }
  });
}

TEST(Region, MembersThatSpinForEachOtherFinish) {
  std::atomic<int> arrived{0};
  in_region(3, [&](int /*number*/) {
    for (++arrived; arrived < 3;) {
    }
  });
  EXPECT_EQ(arrived, 3);
}

TEST(Region, ANestedOneIsParallelOnlyInsideOneThatIs) {
  for (const int size : {1, 2}) {
    in_region(size, [&](int number) {
      in_region(1, [&](int /*number*/) { EXPECT_EQ(Region::member()->is_parallel, size == 2); });
      EXPECT_EQ(Region::member()->number, number);
    });
  }
}

TEST(SerialExecutor, RunsEveryThreadsTasksOnOneAndPassesOnWhatTheyThrow) {
  SerialExecutor executor("executor");
  std::multiset<std::thread::id> runners;
  const auto note = [&] { runners.insert(std::this_thread::get_id()); };
  in_region(4, [&](int /*number*/) {
    Region::member()->region->barrier();
    executor.run(note);
  });
  EXPECT_EQ(runners.count(*runners.begin()), 4);
  EXPECT_THROW(executor.run([] { throw std::range_error(""); }), std::range_error);
}

}  // namespace
}  // namespace keel::test
