#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/driver.h"
#include "runtime/error.h"

namespace keel::symmetric {

using Duration = std::chrono::milliseconds;

// The ranks have failed each other: one is gone or late, or they disagree.
class RankError : public Error {
 public:
  using Error::Error;
};

// Who is in a group.
struct Roster {
  int size() const { return static_cast<int>(world_ranks.size()); }

  // As "ranks 1 and 3", by their ranks in the whole job, which is how users and logs know them.
  std::string name(std::span<const int> ranks) const;
  std::string name(int member) const { return name({&member, 1}); }

  int rank;
  std::vector<int> world_ranks;
  Duration timeout;
};

// A group whose ranks can tell each other things, slowly. It serves setting up.
struct Team : Roster {
  // The texts of the ranks in `among`, which all make this call. It throws RankError if some do not arrive in time.
  using Meet = std::function<std::vector<std::string>(const Roster& among, const std::string& mine)>;

  // Collective: every rank's text, by rank.
  std::vector<std::string> gather(const std::string& mine) const { return meet(*this, mine); }

  // The team of some of the ranks, this one among them.
  Team part(std::span<const int> ranks) const;

  // Lends the team to a driver's function. An error in gather() is thrown in place of the driver's.
  void lend(const std::function<void(const KeelTeam&)>& call) const;

  Meet meet;
};

// Equal for the processes that can pass each other descriptors: those of one user, kernel and network namespace.
std::string machine_name();

// For the process's exit: every wait for another rank fails from now on.
void stop_waiting_for_ranks();
bool stopped_waiting_for_ranks();

}  // namespace keel::symmetric
