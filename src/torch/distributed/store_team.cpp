#include "distributed/store_team.h"

#include <c10/util/hash.h>

#include <numeric>
#include <thread>

#include "commands/rank_commands.h"
#include "distributed/group.h"
#include "distributed/watching.h"
#include "runtime/notes.h"
#include "runtime/process.h"

namespace keel::distributed {
namespace {

using ranks::RankError;
using ranks::Roster;

// The first letter of what a rank posts.
constexpr char kText = 'T';
constexpr char kRefusal = 'R';

// Store::wait() would not say who is missing, nor notice Ctrl-C.
void poll(const std::function<bool(ranks::Duration waited)>& condition, ranks::Duration timeout) {
  const auto start = std::chrono::steady_clock::now();
  wait_until([&] {
    const auto waited = std::chrono::steady_clock::now() - start;
    const bool met = condition(std::chrono::duration_cast<ranks::Duration>(waited));
    if (!met) {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 4, ranks::Duration(kWaitSliceMs)));
    }
    return met || waited > timeout;
  });
}

class Meeting {
 public:
  Meeting(c10d::Store& store, const Roster& roster) : store_(store), roster_(roster) {
    const std::string team = concat("keel/", c10::get_hash(roster.world_ranks), "/");
    prefix_ = concat(team, store.add(concat(team, "meetings of ", roster.rank), 1), "/");
  }

  void post(char kind, const std::string& text) const { store_.set(key_of(roster_.rank), kind + text); }

  std::vector<std::string> read_all(ranks::Call call) const {
    std::vector<int> missing(roster_.size());
    std::iota(missing.begin(), missing.end(), 0);
    const auto has_come = [this](int rank) { return this->has_come(rank); };
    const auto all_have_come = [&](ranks::Duration waited) {
      missing.erase(missing.begin(), std::ranges::find_if_not(missing, has_come));
      if (roster_.watch != nullptr && waited >= ranks::Watch::kPatience) {
        check_for_deadlock({.roster = roster_, .call = call, .stream = nullptr, .waited = waited}, missing);
      }
      return missing.empty();
    };
    poll(all_have_come, roster_.timeout);
    std::erase_if(missing, has_come);
    if (!missing.empty()) {
      throw RankError(roster_.name(missing), " did not arrive within ", roster_.timeout.count(), " ms");
    }
    std::vector<std::string> texts(roster_.size());
    for (int rank = 0; rank < roster_.size(); ++rank) {
      texts[rank] = store_.get_to_str(key_of(rank));
    }
    return texts;
  }

  int64_t count_leavers(int64_t more) const { return store_.add(prefix_ + "left", more); }

 private:
  std::string key_of(int rank) const { return prefix_ + std::to_string(rank); }
  bool has_come(int rank) const { return store_.check({key_of(rank)}); }

  void check_for_deadlock(ranks::Waiting waiting, std::span<const int> awaited) const {
    const auto fail = [](const std::string& reason) {
      process::note_failure_raised();
      throw RankError(reason);
    };
    for (const int rank : awaited) {
      const bool has_exited = !roster_.cards.empty() && roster_.watch->has_exited(roster_.cards[rank].status);
      if (has_come(rank)) {
        continue;
      }
      if (has_exited) {
        waiting.missing = {{.rank = rank}};
        fail(ranks::departure(waiting, concat(roster_.name(rank), " has exited or been killed")).value());
      }
      waiting.missing.push_back({.rank = rank});
    }
    if (const auto report = roster_.watch->check_for_deadlock(waiting)) {
      fail(*report);
    }
  }

  c10d::Store& store_;
  const Roster& roster_;
  std::string prefix_;
};

std::vector<std::string> meet(c10d::Store& store, const Roster& roster, ranks::Call call, const std::string& mine) {
  const Meeting meeting(store, roster);
  meeting.post(kText, mine);
  std::vector<std::string> texts = meeting.read_all(call);
  meeting.count_leavers(1);
  if (roster.world_ranks[roster.rank] == 0) {
    // Its process may be serving the store, and be about to exit.
    poll([&](ranks::Duration) { return meeting.count_leavers(0) == roster.size(); }, roster.timeout);
  }
  for (int rank = 0; rank < roster.size(); ++rank) {
    const char kind = texts[rank][0];
    texts[rank].erase(0, 1);
    if (kind == kRefusal) {
      throw RankError("on ", roster.name(rank), ", ", texts[rank]);
    }
  }
  return texts;
}

}  // namespace

c10::intrusive_ptr<c10d::ProcessGroup> find_group(const std::string& name) {
  try {
    return c10d::resolve_process_group(name);
  } catch (const c10::Error&) {
    return nullptr;
  }
}

ranks::Roster roster_of(c10d::ProcessGroup& group) {
  ranks::Roster roster{.rank = group.getRank(),
                       .world_ranks = std::vector<int>(group.getSize()),
                       .timeout = group.getStore()->getTimeout(),
                       .group = group.getGroupName()};
  std::iota(roster.world_ranks.begin(), roster.world_ranks.end(), 0);
  for (const c10::Device device : group.getDeviceTypes()) {
    const auto backend = group.getBackend(device.type());
    if (const std::string name = backend->getBackendName();
        name == "keel" || name == "nccl" || name == "hccl" || name == "gloo") {
      const auto options = backend->getBackendOptions();
      roster.timeout = options->timeout;
      std::ranges::copy(options->global_ranks_in_group, roster.world_ranks.begin());
    }
  }
  return roster;
}

std::vector<ranks::Card> expected_cards(const Roster& roster) {
  for (const auto& group : Group::all()) {
    const Roster& world = group->peers().roster();
    if (world.group == kWorldGroup && !group->peers().broken() && world.rank == roster.world_ranks[roster.rank] &&
        std::ranges::max(roster.world_ranks) < world.size()) {
      std::vector<ranks::Card> cards(roster.size());
      std::ranges::transform(roster.world_ranks, cards.begin(), [&](int rank) { return world.cards[rank]; });
      return cards;
    }
  }
  return {};
}

ranks::Team team_of(const c10::intrusive_ptr<c10d::Store>& store, const Roster& roster, const char* name) {
  ranks::Team team{roster, [store, call = call_here(name)](const Roster& among, const std::string& mine) {
                     return meet(*store, among, call, mine);
                   }};
  team.watch = watch();
  // Not every launcher sets RANK.
  leave_note("joined", Fields{{"as", std::to_string(roster.world_ranks[roster.rank])}});
  team.cards = expected_cards(roster);
  submit(Rendezvous(team));
  return team;
}

void refuse_meeting(c10d::Store& store, const Roster& roster, const std::string& reason) {
  const Meeting meeting(store, roster);
  meeting.post(kRefusal, reason);
  meeting.count_leavers(1);
}

}  // namespace keel::distributed
