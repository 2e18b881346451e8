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
