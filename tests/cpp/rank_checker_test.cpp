#include "sanitizer/rank_checker.h"

#include "on_ranks.h"

namespace keel::test {
namespace {

// Each rank writes its buffer and reads the next one's, with a barrier after the write and perhaps after the read.
int races_in_a_ring(bool waits_for_readers) {
  constexpr int kRanks = 3;
  constexpr size_t kSize = 64;
  std::atomic<int> races{0};
  on_ranks(kRanks, [&](Device& /*device*/, ranks::Team team) {
    sanitizer::RankChecker checker([&](const sanitizer::Report& report) {
      EXPECT_EQ((report.first.written ? report.first : report.second).rank, report.allocation.rank);
      ++races;
    });
    const std::array<std::byte, 2 * kSize> memory{};
    const std::byte* theirs = memory.data() + kSize;
    const int next = (team.rank + 1) % kRanks;
    checker.set_rank(team.rank);
    checker.allocate({.start = memory.data(), .size = kSize, .pad_offset = kSize, .pad_size = 0}, nullptr);
    team.card = {.status = {}, .clock_log = checker.clock_log(), .history = checker.history_of(memory.data())};
    team.introduce("");
    checker.attach(memory.data(), theirs, next, Shared<sanitizer::History>::open(team.cards[next].history));
    RankOrdering barrier{.gives = {1}, .takes = {{.channel = 1, .from = {}}}};
    for (const ranks::Card& card : team.cards) {
      checker.get_to_know(card.clock_log);
      barrier.takes[0].from.push_back(card.clock_log);
    }

    Clock seen;
    const auto run = [&](const std::vector<Access>& operands) {
      constexpr Actor kStream{.device = 0, .stream = 0};
      const auto pending =
          checker.launch(kStream, seen, "op", nullptr, operands, operands.empty() ? barrier : RankOrdering());
      seen.tick(kStream);
      checker.enter(*pending);
      if (operands.empty()) {
        team.gather("");
      }
      checker.leave(*pending, /*has_failed=*/false);
    };
    // More laps than a clock_log keeps posts.
    for (int lap = 0; lap < 300; ++lap) {
      run({{.bytes = {memory.data(), kSize}, .mode = Access::kWrite}});
      run({});
      run({{.bytes = {theirs + 8, 8}, .mode = Access::kRead}});
      if (waits_for_readers) {
        run({});
      }
    }
    team.gather("");
  });
  return races;
}

TEST(RankChecker, TwoBarriersALapAreEnough) { EXPECT_EQ(races_in_a_ring(/*waits_for_readers=*/true), 0); }

TEST(RankChecker, WithOneEveryLaterWriteRaces) { EXPECT_EQ(races_in_a_ring(/*waits_for_readers=*/false), 3 * 299); }

}  // namespace
}  // namespace keel::test
