#include "memory/scratch.h"

#include <cstring>

#include "support.h"

namespace keel::memory {
namespace {

TEST(Scratch, ReusesTheFirstHoleThatFitsAndStaysWithinItsCapacity) {
  Scratch scratch(4 * kMiB);
  void* first = scratch.allocate(kMiB);
  void* second = scratch.allocate(2 * kMiB);
  EXPECT_TRUE(scratch.contains(second));
  EXPECT_FALSE(scratch.contains(&scratch));
  scratch.free(first);
  EXPECT_EQ(scratch.allocate(2 * kMiB), nullptr);
  EXPECT_EQ(scratch.allocate(kMiB), first);
}

TEST(Scratch, TrimmingKeepsLiveBlocksAndDropsTheRest) {
  Scratch scratch(4 * kMiB);
  auto* live = static_cast<char*>(scratch.allocate(kMiB));
  auto* freed = static_cast<char*>(scratch.allocate(kMiB));
  std::memset(live, 1, kMiB);
  std::memset(freed, 1, kMiB);
  scratch.free(freed);
  scratch.trim();
  EXPECT_EQ(live[kMiB - 1], 1);
  EXPECT_EQ(*static_cast<char*>(scratch.allocate(kMiB)), 0);
}

}  // namespace
}  // namespace keel::memory
