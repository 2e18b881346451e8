#include "memory/pinned_heap.h"

#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "runtime/error.h"
#include "runtime/gate.h"
#include "support.h"

namespace keel::test {
namespace {

using memory::Block;

class Pinned : public ::testing::Test {
 protected:
  void free_in_use(Block* block, Stream& stream) {
    EXPECT_TRUE(heap.record_stream(block->data(), stream));
    heap.free(block);
  }

  size_t owned() const { return heap.stats().owned_bytes.current(); }

  Device device{host_driver(), options(kGiB), 0};
  memory::PinnedHeap heap{device, memory::Policy::kCompact};
  Gate gate;
};

TEST_F(Pinned, AStalledStreamHoldsOnlyItsOwnBlocks) {
  gate.hold(device.stream(0));
  Block* held = heap.allocate(4096);
  const uintptr_t held_address = held->address;
  free_in_use(held, device.stream(0));
  std::set<uintptr_t> addresses;
  for (int cycle = 0; cycle < 100'000; ++cycle) {
    Block* block = heap.allocate(4096);
    addresses.insert(block->address);
    free_in_use(block, device.stream(1));
  }
  EXPECT_EQ(addresses, std::set{held_address + 4096});
  heap.check_invariants();
}

TEST_F(Pinned, BatchesOfVaryingSizesHoldLittleMoreThanIsLive) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::array<Block*, 8> batches{};
  for (int step = 0; step < 500; ++step) {
    Block*& batch = batches.at(step % batches.size());
    Block* next = heap.allocate((8 * kMiB) + (random() % (56 * kMiB)));
    if (Block* done = std::exchange(batch, next)) {
      heap.free(done);
    }
  }
  heap.check_invariants();
  EXPECT_LE(heap.stats().owned_bytes.peak(), heap.stats().live_bytes.peak() * 115 / 100);
}

TEST_F(Pinned, TheIdleCacheIsCapped) {
  heap.free(heap.allocate(600 * kMiB));
  EXPECT_EQ(owned(), 600 * kMiB);
  heap.free(heap.allocate(1200 * kMiB));
  EXPECT_EQ(owned(), 0);
}

TEST_F(Pinned, RunningOutIsAnErrorThatLosesNothing) {
  const Block* kept = heap.allocate(100);
  for (const size_t bytes : {4096 * kGiB, SIZE_MAX}) {
    EXPECT_TRUE(throws<OutOfMemory>([&] { heap.allocate(bytes); }, "512 bytes live and 2.00 MiB mapped"));
  }
  heap.check_invariants();
  EXPECT_TRUE(heap.contains(static_cast<char*>(kept->data()) + 50));
  EXPECT_FALSE(heap.contains(&heap) || heap.record_stream(&heap, device.stream(0)));
}

// The streams write to the blocks, so TSan sees any reuse that is not ordered.
TEST_F(Pinned, ThreadsMayShareIt) {
  const auto work = [&](int id) {
    std::mt19937 random(id);
    for (int step = 0; step < 1000; ++step) {
      Block* block = heap.allocate(1 + (random() % kMiB));
      std::memset(block->data(), 0, memory::kGranule);
      queue(device.stream(id), [data = block->data()] { std::memset(data, 1, memory::kGranule); });
      free_in_use(block, device.stream(id));
      if (step % 300 == 0) {
        heap.empty_cache();
      }
    }
  };
  {
    const std::array threads{std::jthread(work, 0), std::jthread(work, 1), std::jthread(work, 2),
                             std::jthread(work, 3)};
  }
  device.drain();
  heap.empty_cache();
  heap.check_invariants();
  EXPECT_EQ(owned(), 0);
}

}  // namespace
}  // namespace keel::test
