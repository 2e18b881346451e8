#include "distributed/store_team.h"

#include <c10/util/hash.h>

#include <numeric>
#include <thread>

#include "runtime/wait.h"

namespace keel::distributed {
namespace {

using symmetric::RankError;
using symmetric::Roster;

// The first letter of what a rank posts.
constexpr char kText = 'T';
constexpr char kRefusal = 'R';

// Store::wait() would not say who is missing, nor notice Ctrl-C.
void poll(const std::function<bool()>& condition, symmetric::Duration timeout) {
  const auto start = std::chrono::steady_clock::now();
  wait_until([&] {
    const bool met = condition();
    const auto waited = std::chrono::steady_clock::now() - start;
    if (!met) {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 4, symmetric::Duration(kWaitSliceMs)));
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

  std::vector<std::string> read_all() const {
    std::vector<int> missing(roster_.size());
    std::iota(missing.begin(), missing.end(), 0);
    const auto has_come = [&](int rank) { return store_.check({key_of(rank)}); };
    const auto all_have_come = [&] {
      missing.erase(missing.begin(), std::ranges::find_if_not(missing, has_come));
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

  c10d::Store& store_;
  const Roster& roster_;
  std::string prefix_;
};

std::vector<std::string> meet(c10d::Store& store, const Roster& roster, const std::string& mine) {
  const Meeting meeting(store, roster);
  meeting.post(kText, mine);
  std::vector<std::string> texts = meeting.read_all();
  meeting.count_leavers(1);
  if (roster.world_ranks[roster.rank] == 0) {
    // Its process may be serving the store, and be about to exit.
    poll([&] { return meeting.count_leavers(0) == roster.size(); }, roster.timeout);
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

symmetric::Team team_of(const c10::intrusive_ptr<c10d::Store>& store, const Roster& roster) {
  return {roster, [store](const Roster& among, const std::string& mine) { return meet(*store, among, mine); }};
}

void refuse_meeting(c10d::Store& store, const Roster& roster, const std::string& reason) {
  const Meeting meeting(store, roster);
  meeting.post(kRefusal, reason);
  meeting.count_leavers(1);
}

}  // namespace keel::distributed
