#include "memory/free_set.h"

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <random>

namespace keel::memory {
namespace {

TEST(FreeSet, AgreesWithAnOrderedMap) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  // Few sizes, so that bins hold many blocks, but from every scale.
  const auto random_size = [&] { return kGranule * ((uint64_t{1} << (random() % 8 * 7)) + (random() % 70)); };
  std::vector<Block> blocks(3000);
  std::map<std::pair<size_t, uintptr_t>, Block*> expected;
  const auto set = std::make_unique<FreeSet>();

  for (int step = 0; step < 30'000; ++step) {
    const size_t index = random() % blocks.size();
    Block& block = blocks[index];
    if (expected.erase({block.size, block.address}) != 0) {
      set->erase(&block);
    } else {
      block.size = random_size();
      block.address = (index + 1) * kGranule;
      set->insert(&block);
      expected.emplace(std::pair(block.size, block.address), &block);
    }
    const size_t size = random_size();
    const auto best = expected.lower_bound({size, 0});
    ASSERT_EQ(set->lower_bound(size), best != expected.end() ? best->second : nullptr);
    if (step % 500 == 0) {
      ASSERT_EQ(set->check_invariants(), expected.size());
    }
  }

  const Block* block = set->first();
  for (const auto& [key, next] : expected) {
    ASSERT_EQ(block, next);
    block = set->after(block);
  }
  EXPECT_EQ(block, nullptr);
}

}  // namespace
}  // namespace keel::memory
