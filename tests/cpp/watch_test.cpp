#include "ranks/watch.h"

#include "collectives/communicator.h"
#include "on_ranks.h"

namespace keel::test {
namespace {

FileAddress process_of(int rank) { return {.pid = rank, .descriptor = 0, .nonce = 1}; }

void add_wait(ranks::Standstills& all, int rank, std::initializer_list<int> awaited, bool needs_all = true) {
  ranks::Standstill::Wait wait{.rank = rank, .needs_all = needs_all, .awaited = {}, .description = {}};
  for (const int other : awaited) {
    wait.awaited.push_back({.process = process_of(other), .has_queued = false});
  }
  all[process_of(rank)].host_is_blocked = true;
  all[process_of(rank)].waits.push_back(wait);
}

TEST(Deadlock, ACycleTakesThoseWhoWaitForItAlong) {
  ranks::Standstills all;
  add_wait(all, 0, {1, 9});
  add_wait(all, 1, {2});
  add_wait(all, 2, {1});
  add_wait(all, 3, {9});
  const auto found = ranks::find_deadlocked(all);
  EXPECT_EQ(found, (std::set{process_of(0), process_of(1), process_of(2)}));
  EXPECT_TRUE(
      ranks::describe_deadlock(all, found).starts_with("deadlock: rank 1 waits for rank 2, which waits for rank 1"));
}

TEST(Deadlock, AnyWayOutCounts) {
  ranks::Standstills cycle;
  add_wait(cycle, 0, {1});
  add_wait(cycle, 1, {0});

  ranks::Standstills other = cycle;
  add_wait(other, 1, {9});
  EXPECT_TRUE(ranks::find_deadlocked(other).empty());

  other = cycle;
  other.erase(process_of(1));
  add_wait(other, 1, {0, 9}, /*needs_all=*/false);
  EXPECT_TRUE(ranks::find_deadlocked(other).empty());

  other = cycle;
  other[process_of(1)].host_is_blocked = false;
  EXPECT_TRUE(ranks::find_deadlocked(other).empty());
  other[process_of(0)].waits.begin()->awaited.begin()->has_queued = true;
  EXPECT_EQ(ranks::find_deadlocked(other).size(), 2);
}

// Two ranks with no streams, each of which waits for the other. The test decides when each looks, and what it sees.
class TwoWatches : public testing::Test {
 protected:
  static constexpr ranks::Duration kLong = 2 * ranks::Watch::kSettling;

  struct Rank {
    ranks::Watch watch{[] { return std::vector<Stream*>(); }};
    ranks::Roster roster{};
    bool looks = true;
    bool host_is_blocked = true;
    bool has_queued = false;
  };

  TwoWatches() {
    for (int rank = 0; rank < 2; ++rank) {
      ranks_[rank].roster = {.rank = rank,
                             .world_ranks = {0, 1},
                             .timeout = {},
                             .cards = {card_of(ranks_[0].watch), card_of(ranks_[1].watch)}};
    }
  }

  // The one with the lower address gives the verdict.
  Rank& judge() { return ranks_[ranks_[0].watch.address() < ranks_[1].watch.address() ? 0 : 1]; }
  Rank& other() { return ranks_[1 - judge().roster.rank]; }

  bool reports_within(ranks::Duration time) {
    for (const auto end = Clock::now() + time; Clock::now() < end; std::this_thread::sleep_for(ranks::Duration(5))) {
      if (std::ranges::any_of(ranks_, [this](Rank& rank) { return rank.looks && finds_deadlock(rank); })) {
        return true;
      }
    }
    return false;
  }

  void expect_a_report_in_the_end() {
    judge().looks = other().looks = true;
    EXPECT_TRUE(reports_within(ranks::Duration(60'000)));
  }

 private:
  using Clock = std::chrono::steady_clock;

  static ranks::Card card_of(const ranks::Watch& watch) {
    return {.status = watch.address(), .clock_log = {}, .history = {}};
  }

  bool finds_deadlock(Rank& rank) {
    if (rank.host_is_blocked) {
      rank.watch.note_host_blocked();
    }
    const int peer = 1 - rank.roster.rank;
    return rank.watch
        .check_for_deadlock({.roster = rank.roster,
                             .call = {.name = "recv", .place = nullptr},
                             .stream = nullptr,
                             .waited = std::chrono::duration_cast<ranks::Duration>(Clock::now() - start_),
                             .missing = {{.rank = peer, .has_queued = ranks_[peer].has_queued}}})
        .has_value();
  }

  std::array<Rank, 2> ranks_;
  Clock::time_point start_ = Clock::now();
};

TEST_F(TwoWatches, WhatARankSaidBeforeItQueuedItsPartDoesNotCount) {
  other().host_is_blocked = false;
  ASSERT_FALSE(reports_within(kLong));
  other().has_queued = true;
  other().looks = false;
  EXPECT_FALSE(reports_within(kLong));
  expect_a_report_in_the_end();
}

TEST_F(TwoWatches, NorDoesWhatItSaidBeforeTheJudgesHostStopped) {
  judge().host_is_blocked = false;
  ASSERT_FALSE(reports_within(kLong));
  judge().host_is_blocked = true;
  other().looks = false;
  EXPECT_FALSE(reports_within(kLong));
  expect_a_report_in_the_end();
}

TEST_F(TwoWatches, NorDoesWhatTheJudgeSawBeforeItWasHeldUp) {
  judge().has_queued = true;
  other().host_is_blocked = false;
  ASSERT_FALSE(reports_within(kLong));
  judge().looks = false;
  other().host_is_blocked = true;
  ASSERT_FALSE(reports_within(kLong));
  judge().looks = true;
  other().looks = false;
  EXPECT_FALSE(reports_within(kLong));
  expect_a_report_in_the_end();
}

TEST(Watch, EndsTheWaitsOfARingThatReceivesFirst) {
  on_ranks(3, [](Device& device, ranks::Team team) {
    ranks::Watch watch([&] { return device.streams(); });
    team.watch = &watch;
    collectives::Communicator communicator(device, team, nullptr);
    Stream& stream = device.stream(0);
    Stream& held = device.stream(1);
    std::string error;
    stream.call([&] {
      const collectives::Route route{.kind = collectives::Route::kReceives, .peer = (team.rank + 1) % 3};
      const collectives::CurrentCall current{
          .call = {.name = "recv", .place = nullptr}, .stream = &stream, .route = route, .number = 1};
      collectives::t_current_call = &current;
      try {
        communicator.pipes().receive(route.peer, {});
      } catch (const ranks::RankError& failure) {
        error = failure.what();
      }
      collectives::t_current_call = nullptr;
    });
    held.wait(stream);
    for (const PooledEvent done = device.record(held); !done->wait_briefly();) {
      watch.note_host_blocked();
    }
    EXPECT_TRUE(error.starts_with("deadlock: rank 0 waits for rank 1, which waits for rank 2, which")) << error;
    held.drain();
    team.gather("");
  });
}

}  // namespace
}  // namespace keel::test
