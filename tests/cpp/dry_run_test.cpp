// The parts of a dry run that do not know PyTorch.

#include <thread>

#include "allocator_fixture.h"
#include "dry/knowledge.h"
#include "memory/census.h"
#include "random_views.h"

namespace keel::test {
namespace {

using dry::Value;
using memory::Census;

TEST(Knowledge, AgreesWithAValueForEachByte) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  dry::Knowledge knowledge;
  std::array<Value, View::kSpace> model{};
  for (int round = 0; round < 5000; ++round) {
    const View view = View::random(random, View::kSpace);
    const View::Bytes bytes = view.bytes();
    const auto value = static_cast<Value>(random() % 3);
    const bool reads = random() % 4 == 0;
    Value worst = Value::kReal;
    for (size_t at = 0; at < View::kSpace; ++at) {
      if (bytes[at]) {
        worst = std::max(worst, model.at(at));
        model.at(at) = reads ? std::min(model.at(at), Value::kGuessed) : value;
      }
    }
    ASSERT_EQ(knowledge.worst(view.footprint()), worst);
    if (reads) {
      ASSERT_EQ(knowledge.take_blanks(view.footprint()).empty(), worst != Value::kBlank);
    } else {
      knowledge.set(view.footprint(), value);
    }
  }
}

TEST(Knowledge, APartialWriteKeepsWhatWasSkippedUnknown) {
  dry::Knowledge knowledge;
  knowledge.set({64, 64}, Value::kFresh);
  knowledge.set({64, 8}, Value::kBlank);
  knowledge.set_some({64, 64}, Value::kReal);
  EXPECT_EQ(knowledge.worst({64, 8}), Value::kBlank);
  EXPECT_EQ(knowledge.worst({72, 56}), Value::kReal);
}

TEST(Knowledge, FollowsOnlyAnnouncedHostMemoryOnAnyThread) {
  dry::Knowledge knowledge;
  const auto use_a_block = [&] {
    const std::vector<char> block(64);
    const Footprint bytes(block.data(), block.size());
    knowledge.set_on_host(bytes, Value::kGuessed);
    EXPECT_EQ(knowledge.worst(bytes), Value::kReal);
    knowledge.add_host_block(block.data(), block.size());
    knowledge.set_on_host(bytes, Value::kGuessed);
    EXPECT_EQ(knowledge.worst(bytes), Value::kGuessed);
    EXPECT_EQ(knowledge.remove_host_block(block.data()), block.size());
    EXPECT_EQ(knowledge.worst(bytes), Value::kReal);
  };
  const std::jthread other(use_a_block);
  use_a_block();
}

TEST(Knowledge, CountsEachPageOnceAgainstTheBudget) {
  dry::Knowledge knowledge;
  EXPECT_TRUE(knowledge.touch({kGiB, kMiB}, kMiB));
  EXPECT_TRUE(knowledge.touch({kGiB, kMiB}, kMiB));
  EXPECT_FALSE(knowledge.touch({kGiB + kMiB, 1}, kMiB));
}

TEST(Knowledge, GivesAHostBlocksBudgetBackWhenItIsRemovedOrReplaced) {
  dry::Knowledge knowledge;
  const std::vector<char> memory(400);
  const auto at = [&](size_t offset, size_t size) { return Footprint(&memory[offset], size); };
  knowledge.add_host_block(memory.data(), 100);
  knowledge.add_host_block(&memory[100], 100);
  EXPECT_TRUE(knowledge.touch_on_host(at(0, 100), 150));
  EXPECT_TRUE(knowledge.touch_on_host(at(10, 50), 150));
  EXPECT_FALSE(knowledge.touch_on_host(at(100, 100), 150));
  knowledge.remove_host_block(memory.data());
  EXPECT_TRUE(knowledge.touch_on_host(at(100, 100), 150));
  knowledge.set_on_host(at(100, 100), Value::kGuessed);
  knowledge.add_host_block(&memory[150], 150);
  EXPECT_EQ(knowledge.worst(at(0, 400)), Value::kReal);
  EXPECT_TRUE(knowledge.touch_on_host(at(150, 150), 150));
}

class CensusTest : public AllocatorTest {
 protected:
  Block* take(size_t bytes, Census::Phase phase) {
    Block* block = allocator->allocate(bytes, a, 0);
    census.note_allocation(*block, {.bytes = bytes, .stream = 0, .pool = 0, .place = nullptr}, phase, {}, reserved());
    return block;
  }

  void drop(Block* block, Census::Phase phase) {
    census.note_free(block->address, phase);
    allocator->free(block);
  }

  std::map<Census::Use, size_t> held() const {
    std::map<Census::Use, size_t> sizes;
    for (const Census::Entry& entry : census.summary(/*at_failure=*/true).held) {
      sizes[entry.use] += entry.size;
    }
    return sizes;
  }

  Census census;
};

TEST_F(CensusTest, TellsWhatHeldThePeakByHowLongItLasted) {
  using enum Census::Phase;
  Block* weight = take(kKiB, kForward);
  census.label(weight->address, Census::kParameters);
  Block* saved = take(2 * kKiB, kForward);
  Block* gradient = take(4 * kKiB, kBackward);
  drop(take(8 * kKiB, kBackward), kBackward);
  drop(saved, kBackward);
  drop(gradient, kForward);
  drop(take(kKiB, kStep), kForward);
  drop(weight, kForward);
  EXPECT_EQ(held(), (std::map<Census::Use, size_t>{{Census::kParameters, kKiB},
                                                   {Census::kGradients, 4 * kKiB},
                                                   {Census::kActivations, 2 * kKiB},
                                                   {Census::kTemporaries, 8 * kKiB}}));
}

TEST_F(CensusTest, AStepAfterAFailureIsSoundOnlyIfThereWasABackwardPass) {
  census.note_failure({.bytes = kGiB, .stream = 0, .pool = 0, .place = nullptr});
  drop(take(kKiB, Census::Phase::kForward), Census::Phase::kForward);
  census.note_failure({.bytes = kGiB, .stream = 0, .pool = 0, .place = nullptr});
  EXPECT_FALSE(census.note_optimizer_step().is_sound);
  EXPECT_FALSE(census.note_optimizer_step().is_sound);
  EXPECT_EQ(census.last_failure().value().count_in_a_row, 2U);
  drop(take(kKiB, Census::Phase::kBackward), Census::Phase::kBackward);
  EXPECT_TRUE(census.note_optimizer_step().is_sound);
}

TEST_F(CensusTest, KeepsThePeakInAShortTimelineFromAnyThread) {
  const auto churn = [&] {
    for (int round = 0; round < 3000; ++round) {
      drop(take(kKiB, Census::Phase::kForward), Census::Phase::kForward);
    }
  };
  {
    const std::jthread other(churn);
    drop(take(kMiB, Census::Phase::kForward), Census::Phase::kForward);
    churn();
  }
  const Census::Summary summary = census.summary(/*at_failure=*/true);
  EXPECT_EQ(summary.events, 12002U);
  EXPECT_LE(summary.timeline.size(), 2048U);
  EXPECT_EQ(std::ranges::max(summary.timeline, {}, &Census::Level::allocated).allocated, summary.peak.allocated);
  EXPECT_GE(summary.peak.allocated, kMiB);
}

TEST(Overhead, IsTakenFromWhatTheAllocatorMayHave) {
  Device device(host_driver(), options(64 * kMiB), 0);
  device.add_overhead(32 * kMiB);
  EXPECT_EQ(device.free_memory(), 32 * kMiB);
  memory::Allocator allocator(device, config_of("policy:cuda"));
  EXPECT_ANY_THROW(allocator.allocate(34 * kMiB, device.stream(0), 0));
  allocator.free(allocator.allocate(32 * kMiB, device.stream(0), 0));
}

}  // namespace
}  // namespace keel::test
