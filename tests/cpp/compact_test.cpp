// The compact policy, case by case.

#include "allocator_fixture.h"

namespace keel::test {
namespace {

using Compact = AllocatorTest;

TEST_F(Compact, ARequestCostsOnlyThePagesThatItTouches) {
  allocate(1, a);
  EXPECT_EQ(reserved(), 2 * kMiB);
  allocate(3 * kMiB, a);
  allocate(3 * kMiB, a);
  EXPECT_EQ(reserved(), 8 * kMiB);
  const memory::Stats now = stats();
  EXPECT_EQ(now.small_pool.allocated_bytes.current(), 512);
  EXPECT_EQ(now.all.requested_bytes.current(), (6 * kMiB) + 1);
}

TEST_F(Compact, TheSmallestHoleThatFitsIsUsedAndNeighboursMerge) {
  std::vector<Block*> blocks;
  for (const size_t size : {8, 2, 4, 2, 6, 2}) {
    blocks.push_back(allocate(size * kMiB, a));
  }
  const uintptr_t first = free(blocks[0]);
  const uintptr_t third = free(blocks[2]);
  EXPECT_EQ(free(allocate(3 * kMiB, a)), third);
  free(blocks[1]);
  EXPECT_EQ(allocate(14 * kMiB, a)->address, first);
  EXPECT_EQ(reserved(), 24 * kMiB);
}

TEST_F(Compact, AFreedBlockServesItsOwnStreamAtOnce) {
  Block* block = allocate(4 * kMiB, a);
  launch(a);
  const uintptr_t address = free(block);
  EXPECT_EQ(allocate(4 * kMiB, a)->address, address);
}

TEST_F(Compact, AFreedBlockServesAnotherStreamOnlyAfterEveryStreamHasCaughtUp) {
  Block* block = allocate(4 * kMiB, a);
  launch(b);  // It reads the block, with no record_stream.
  const uintptr_t address = free(block);
  EXPECT_NE(allocate(4 * kMiB, c)->address, address);
  finish(b);
  launch(b);  // Work queued after the fence does not matter.
  EXPECT_EQ(allocate(4 * kMiB, c)->address, address);
}

TEST_F(Compact, ARecordedStreamHoldsTheBlockFromItsOwnerToo) {
  Block* block = allocate(4 * kMiB, a);
  allocator->record_stream(block, b);
  launch(b);
  const uintptr_t address = free(block);
  EXPECT_EQ(stats().all.allocated_bytes.current(), 0);
  EXPECT_EQ(stats().all.active_bytes.current(), 4 * kMiB);
  EXPECT_NE(allocate(4 * kMiB, a)->address, address);
  finish(b);
  EXPECT_EQ(allocate(4 * kMiB, a)->address, address);
}

TEST_F(Compact, ANewStreamEachIterationDoesNotGrowTheCache) {
  for (int iteration = 0; iteration < 100; ++iteration) {
    Stream& stream = device.stream(device.next_stream_id(0));
    for (Block* block : {allocate(10 * kMiB, stream), allocate((4 + (iteration % 3)) * kMiB, stream)}) {
      free(block);
    }
  }
  EXPECT_EQ(reserved(), 16 * kMiB);
}

TEST_F(Compact, AHostFarAheadWaitsInPlaceOfGrowingWithoutBound) {
  for (int layer = 0; layer < 200; ++layer) {
    free_in_use(allocate(16 * kMiB, a));
  }
  EXPECT_LE(reserved(), 96 * kMiB);
}

TEST_F(Compact, AStalledStreamIsNotWaitedForForEver) {
  FakeStream::of(b).stuck = true;
  for (int layer = 0; layer < 20; ++layer) {
    free_in_use(allocate(16 * kMiB, a));
  }
  EXPECT_EQ(reserved(), 320 * kMiB);
  FakeStream::of(b).stuck = false;
}

TEST_F(Compact, AFenceThatHasFinishedIsNotWaitedForAgain) {
  allocate(100, a);
  launch(a);
  allocate(100, c);
  finish(a);
  const size_t before = reserved();
  FakeStream::of(b).stuck = true;
  for (int layer = 0; layer < 20; ++layer) {
    free_in_use(allocate(16 * kMiB, a));
  }
  EXPECT_EQ(reserved() - before, 320 * kMiB);
  FakeStream::of(b).stuck = false;
}

TEST_F(Compact, FreePagesMoveToWhereTheyAreNeededBeforeAnAllocationFails) {
  free(allocate(900 * kMiB, a));
  std::vector<Block*> spacers;
  for (int index = 0; index < 10; ++index) {
    spacers.push_back(allocate(80 * kMiB, a));
    allocate(2 * kMiB, a);
  }
  for (Block* spacer : spacers) {
    free(spacer);
  }
  allocate(1000 * kMiB, a);
  EXPECT_EQ(reserved(), 1020 * kMiB);
  EXPECT_EQ(stats().num_alloc_retries, 1);
}

TEST_F(Compact, RunningOutOfMemoryGivesTheNumbersAndLosesNothing) {
  Block* block = allocate(600 * kMiB, a);
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(600 * kMiB, a); }, "Tried to allocate 600.00 MiB"));
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(SIZE_MAX, a); }, "more than 1EB"));
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(2 * kGiB, a); }, "capacity of 1.00 GiB"));
  EXPECT_EQ(stats().num_ooms, 2);
  free(block);
  allocate(kGiB, a);
}

TEST_F(Compact, EmptyingTheCacheWaitsForEventsAndKeepsOnlyPagesWithLiveBlocks) {
  Block* pending = allocate(9 * kMiB, a);
  allocate(2 * kMiB, a);
  allocator->record_stream(pending, b);
  launch(b);
  free(pending);
  free(allocate(100, c));
  allocator->empty_cache();
  allocator->check_invariants();
  EXPECT_EQ(reserved(), 4 * kMiB);
  EXPECT_EQ(device.free_memory(), kGiB - (4 * kMiB));
}

TEST_F(Compact, ResetsChangePeaksAndSumsButNotLevels) {
  Block* kept = allocate(1024, a);
  free(allocate(2048, a));
  allocator->reset_peak_stats();
  allocator->reset_accumulated_stats();
  free(kept);
  const memory::Counter bytes = stats().all.allocated_bytes;
  EXPECT_EQ(std::tuple(bytes.current(), bytes.peak(), bytes.allocated(), bytes.freed()), std::tuple(0, 1024, 0, 1024));
}

}  // namespace
}  // namespace keel::test
