// The policies cuda and ascend, and the settings that they share with compact.

#include "allocator_fixture.h"

namespace keel::test {
namespace {

using Vendor = AllocatorTest;

TEST_F(Vendor, SizesAreRoundedAndSegmentsChosenAsOnCuda) {
  start("policy:cuda");
  EXPECT_EQ(allocate(1)->size, 512);
  EXPECT_EQ(allocate(kMiB)->size, kMiB);
  EXPECT_EQ(reserved(), 2 * kMiB);
  allocate(kMiB + 1);
  EXPECT_EQ(reserved(), 22 * kMiB);
  EXPECT_EQ(allocate((19 * kMiB) + 1)->size, 20 * kMiB);  // A rest of 1 MiB or less is not split off.
  EXPECT_EQ(stats().all.segment.current(), 3);
  EXPECT_EQ(stats().all.inactive_split.current(), 2);
}

TEST_F(Vendor, ABlockCanBeMadeLiveAgainOnlyWhereMemoryIsFree) {
  start("policy:cuda");
  Block* first = allocate(4096);
  const memory::BlockInfo was{
      .address = free(allocate(1024)), .size = 1024, .requested = 1000, .state = first->state, .context = {}};
  free(first);
  allocator->record_history({.max_entries = 8}, true);
  EXPECT_EQ(allocator->allocate_again(was)->address, was.address);
  EXPECT_EQ(allocator->snapshot().trace.front().action, memory::History::Action::kAlloc);
  allocator->check_invariants();
  EXPECT_EQ(stats().all.allocated_bytes.current(), 1024);
  EXPECT_THROW(allocator->allocate_again(was), Error);
}

TEST_F(Vendor, AscendPadsEveryRequest) {
  start("policy:ascend");
  EXPECT_EQ(allocate(480)->size, 512);
  EXPECT_EQ(allocate(512)->size, 1024);
  EXPECT_EQ(allocate(kMiB)->size, 1049088);
  EXPECT_EQ(stats().large_pool.reserved_bytes.current(), 20 * kMiB);
}

TEST_F(Vendor, DivisionsRoundToFractionsOfAPowerOfTwo) {
  start("policy:cuda,roundup_power2_divisions:4");
  EXPECT_EQ(allocate(5000)->size, 5120);
  EXPECT_EQ(allocate(1200)->size, 1536);
  EXPECT_EQ(allocate(65 * kMiB)->size, 80 * kMiB);
}

TEST_F(Vendor, ABlockStaysWithItsStreamForLife) {
  start("policy:cuda");
  const uintptr_t address = free(allocate(4 * kMiB, a));
  EXPECT_NE(allocate(4 * kMiB, b)->address, address);
  EXPECT_EQ(reserved(), 40 * kMiB);
}

TEST_F(Vendor, OnlyAscendRecordsAnEventForTheBlocksOwnStream) {
  for (const auto& [policy, active] : {std::pair("policy:cuda", 0), std::pair("policy:ascend", 1)}) {
    start(policy);
    Block* block = allocate(100);
    allocator->record_stream(block, a);
    free(block);
    EXPECT_EQ(stats().all.active.current(), active);
  }
}

TEST_F(Vendor, AnOversizeBlockServesOnlyARequestOfAboutItsSize) {
  start("policy:cuda,max_split_size_mb:100");
  const uintptr_t address = free(allocate(200 * kMiB));
  EXPECT_NE(allocate(50 * kMiB)->address, address);
  EXPECT_NE(allocate(180 * kMiB)->address, address);
  const Block* close = allocate(190 * kMiB);
  EXPECT_EQ(std::pair(close->address, close->size), std::pair(address, 200 * kMiB));
  EXPECT_EQ(stats().oversize_allocations.current(), 2);
  EXPECT_EQ(stats().oversize_segments.current(), 2);
}

TEST_F(Vendor, OversizeBlocksAreReleasedBeforeTheWholeCache) {
  start("policy:cuda,max_split_size_mb:100");
  for (Block* block : {allocate(50 * kMiB), allocate(300 * kMiB), allocate(600 * kMiB)}) {
    free(block);
  }
  allocate(200 * kMiB);
  EXPECT_EQ(reserved(), 850 * kMiB);
  EXPECT_EQ(stats().num_alloc_retries, 0);
}

TEST_F(Vendor, TheLastResortWaitsForEventsAndEmptiesTheCache) {
  start("policy:cuda");
  free_in_use(allocate(600 * kMiB));
  allocate(700 * kMiB);
  EXPECT_EQ(reserved(), 700 * kMiB);
  EXPECT_EQ(std::pair(stats().num_alloc_retries, stats().num_sync_all_streams), std::pair(1L, 1L));
}

TEST_F(Vendor, GarbageCollectionReleasesTheOldestBlocksDownToTheThreshold) {
  start("policy:cuda,per_process_memory_fraction:0.5,garbage_collection_threshold:0.5");
  Block* old = allocate(100 * kMiB);
  Block* young = allocate(100 * kMiB);
  Block* busy = allocate(80 * kMiB);
  free(old);
  for (int search = 0; search < 10; ++search) {
    free(busy);
    busy = allocate(80 * kMiB);
  }
  const uintptr_t kept = free(young);
  allocate(120 * kMiB);
  EXPECT_EQ(reserved(), 300 * kMiB);
  EXPECT_EQ(allocate(100 * kMiB)->address, kept);
}

TEST_F(Vendor, ExpandableSegmentsGrowInPlaceAndFillHolesFirst) {
  start("policy:cuda,expandable_segments:True");
  Block* first = allocate(25 * kMiB);
  EXPECT_EQ(allocate(25 * kMiB)->address, first->end());
  EXPECT_EQ(std::pair(reserved(), stats().all.segment.current()), std::pair(60 * kMiB, 0L));
  const uintptr_t hole = free(first);
  EXPECT_EQ(allocate(5 * kMiB)->address, hole);  // Though the 10 MiB at the end fit better.
}

TEST_F(Vendor, SwitchingExpandableSegmentsOffPassesOverTheirBlocks) {
  start("policy:cuda,expandable_segments:True");
  const uintptr_t address = free(allocate(4 * kMiB));
  allocator->configure(config_of("policy:cuda"));
  EXPECT_NE(allocate(4 * kMiB)->address, address);
  EXPECT_TRUE(throws<BadSetting>([&] { allocator->configure(config_of("policy:ascend")); }, "cannot change"));
}

TEST_F(Vendor, AscendAlignsLargeExpandableBlocks) {
  start("policy:ascend,expandable_segments:True");
  const uintptr_t end = allocate(kMiB)->end();
  EXPECT_EQ(allocate(2 * kMiB)->address, round_up(end, 16 * kKiB));
}

TEST_F(Vendor, EmptyingTheVirtualCacheKeepsThePages) {
  start("policy:ascend");
  EXPECT_TRUE(throws<Error>([&] { allocator->empty_virtual_cache(); }, "expandable_segments"));
  start("policy:ascend,expandable_segments:True");
  free(allocate(90 * kMiB));
  allocator->empty_virtual_cache();
  EXPECT_EQ(std::pair(reserved(), device.free_memory()), std::pair(0UL, kGiB - (100 * kMiB)));
  free(allocate(30 * kMiB));
  EXPECT_EQ(device.free_memory(), kGiB - (100 * kMiB));
  allocator->empty_cache();
  EXPECT_EQ(device.free_memory(), kGiB);
}

TEST_F(Vendor, TheMessageNamesTheCause) {
  start("policy:cuda");
  free(allocate(900 * kMiB));
  Block* pin = allocate(2 * kMiB);
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(950 * kMiB); }, "cause is fragmentation: 1022.00 MiB is unused"));
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(kGiB); }, "cause is demand: live tensors and this request need"));
  free(pin);
  start("policy:cuda,throw_on_cudamalloc_oom:True");
  free_in_use(allocate(600 * kMiB));
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(600 * kMiB); }, "cause is pending events: 600.00 MiB"));
  EXPECT_EQ(std::pair(stats().num_oom_rejections, stats().num_alloc_retries), std::pair(1L, 0L));
}

class AnyPolicy : public AllocatorTest, public ::testing::WithParamInterface<const char*> {
 protected:
  void start_with(std::string_view settings) { start(concat("policy:", GetParam(), ",", settings)); }

  void queue_events(int count) {
    std::vector<Block*> blocks(count);
    std::ranges::generate(blocks, [&] { return allocate(400); });
    for (Block* block : blocks) {
      free_in_use(block);
    }
    finish(b);
    FakeDevice::of(device).event_queries = 0;
  }
};

TEST_P(AnyPolicy, AMemoryFractionCapsWhatIsReserved) {
  start_with("per_process_memory_fraction:0.25");
  free(allocate(200 * kMiB));
  allocate(240 * kMiB);
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocate(40 * kMiB); }, "256.00 MiB allowed"));
  EXPECT_LE(stats().all.reserved_bytes.peak(), 256 * kMiB);
}

TEST_P(AnyPolicy, LazyReclaimQueriesNothingAt512Events) {
  start_with("multi_stream_lazy_reclaim:True");
  queue_events(512);
  allocate(400);
  EXPECT_EQ(FakeDevice::of(device).event_queries, 0);
  EXPECT_EQ(stats().all.active.current(), 513);
}

// The block that would have been chosen first merges with all 513, which is how Ascend's allocator once crashed.
TEST_P(AnyPolicy, LazyReclaimPollsAt513EventsBeforeItChoosesABlock) {
  start_with("multi_stream_lazy_reclaim:True");
  const uintptr_t first = free(allocate(400));
  queue_events(513);
  Block* block = allocate(400);
  EXPECT_EQ(FakeDevice::of(device).event_queries, 513);
  EXPECT_EQ(block->address, first);
  free(block);
}

TEST_P(AnyPolicy, LazyReclaimPollsOnceOnAMiss) {
  start_with("multi_stream_lazy_reclaim:True");
  const uintptr_t address = free_in_use(allocate(30 * kMiB));
  allocate(30 * kMiB);
  EXPECT_EQ(FakeDevice::of(device).event_queries, 1);
  finish(b);
  EXPECT_EQ(allocate(30 * kMiB)->address, address);
}

TEST_P(AnyPolicy, APrivatePoolKeepsItsMemoryUntilItsLastUseEnds) {
  start_with("");
  allocator->use_pool(7);
  const uintptr_t address = free(allocate(30 * kMiB, a, 7));
  EXPECT_NE(free(allocate(30 * kMiB)), address);
  allocator->empty_cache();
  EXPECT_EQ(stats().private_pools.at(7).at(0).current(), reserved());
  Block* last = allocate(30 * kMiB, a, 7);
  EXPECT_EQ(last->address, address);
  allocator->drop_pool(7);
  allocator->empty_cache();
  free(last);
  allocator->empty_cache();
  EXPECT_EQ(reserved(), 0);
  EXPECT_TRUE(stats().private_pools.empty());
}

TEST_P(AnyPolicy, APoolMayLendItsBlocksOrKeepThemWhole) {
  start_with("");
  allocator->use_pool(1, {.use_on_oom = true, .no_split = true});
  const uintptr_t address = free(allocate(900 * kMiB, a, 1));
  const Block* borrowed = allocate(500 * kMiB);
  EXPECT_EQ(borrowed->address, address);
  EXPECT_GE(borrowed->size, 900 * kMiB);
}

INSTANTIATE_TEST_SUITE_P(, AnyPolicy, ::testing::Values("compact", "cuda", "ascend"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace keel::test
