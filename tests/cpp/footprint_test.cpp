#include "runtime/footprint.h"

#include "random_views.h"
#include "support.h"

namespace keel::test {
namespace {

Footprint strided(size_t offset, size_t item, std::vector<int64_t> sizes, std::vector<int64_t> strides) {
  return View{.begin = offset, .item = item, .sizes = std::move(sizes), .strides = std::move(strides)}.footprint();
}

TEST(Footprints, AgreeWithTheSetsOfTheirBytes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  int meetings = 0;
  for (int round = 0; round < 20'000; ++round) {
    const View a = View::random(random, 4096);
    const View b = View::random(random, 4096);
    const bool meet = (a.bytes() & b.bytes()).any();
    meetings += meet ? 1 : 0;
    ASSERT_EQ(a.footprint().intersects(b.footprint()), meet) << round;
    ASSERT_TRUE(!a.footprint().covers(b.footprint()) || (b.bytes() & ~a.bytes()).none()) << round;

    View::Bytes visited;
    a.footprint().for_each_run([&](uintptr_t begin, size_t size) {
      for (size_t byte = 0; byte < size; ++byte) {
        visited.set((begin + byte) % View::kSpace);
      }
    });
    ASSERT_EQ(visited, a.bytes()) << round;
  }
  EXPECT_GT(meetings, 2000);
}

TEST(Footprints, OfOneShapeMeetExactlyAndGrowToHoldEachOther) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 5000; ++round) {
    const View a = View::random(random, 4096);
    View b = a;
    b.begin = 4096 + (random() % (a.begin - 4095));
    const View other = View::random(random, 4096);
    ASSERT_EQ(a.footprint().intersects(b.footprint()), (a.bytes() & b.bytes()).any()) << round;

    Footprint hull = a.footprint();
    hull.include(b.footprint());
    ASSERT_TRUE(hull.intersects(other.footprint()) || ((a.bytes() | b.bytes()) & other.bytes()).none()) << round;
  }
}

TEST(Footprints, AreTheirLongestStepAndTheRest) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 5000; ++round) {
    const View view = View::random(random, 4096);
    const auto largest_stride = static_cast<int64_t>(random() % 64);
    const auto split = view.footprint().without_longest_step(largest_stride);
    const Footprint::Step step = split.second;
    View::Bytes visited;
    split.first.for_each_run([&](uintptr_t begin, size_t size) {
      for (int64_t row = 0; row <= step.last; ++row) {
        for (size_t byte = 0; byte < size; ++byte) {
          visited.set((begin + (row * step.stride) + byte) % View::kSpace);
        }
      }
    });
    ASSERT_EQ(visited, view.bytes()) << round;
    ASSERT_LE(step.stride, largest_stride) << round;
  }
}

TEST(Footprints, ATransposedTensorIsDense) { EXPECT_TRUE(strided(0, 4, {3, 5}, {1, 3}).dense()); }

TEST(Footprints, HugeViewsAreComparedWithoutWalkingThem) {
  constexpr int64_t kMany = 64 * kGiB;
  EXPECT_FALSE(strided(0, 4, {kMany}, {4}).intersects(strided(4, 4, {kMany}, {6})));
  EXPECT_TRUE(strided(0, 4, {kMany}, {4}).intersects(strided(8, 4, {kMany}, {6})));
  EXPECT_FALSE(strided(0, 4, {kMany, 500}, {1001, 1}).intersects(strided(2000, 4, {kMany, 501}, {1001, 1})));
}

}  // namespace
}  // namespace keel::test
