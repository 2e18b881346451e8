#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/driver.h"
#include "runtime/error.h"
#include "runtime/shared_file.h"
#include "runtime/source_location.h"

namespace keel::ranks {

using Duration = std::chrono::milliseconds;

// The ranks have failed each other: one is gone or late, or they disagree.
class RankError : public Error {
 public:
  using Error::Error;
};

class Watch;

// What the program called.
struct Call {
  const char* name;
  const SourceLocation* place;
};

// The files through which the ranks of a machine keep an eye on each other. Any may be missing.
struct Card {
  FileAddress status;     // The process's watch.
  FileAddress clock_log;  // Its sanitizer's.
  FileAddress history;    // Of the symmetric buffer that the meeting is about.
};

// Who is in a group.
struct Roster {
  int size() const { return static_cast<int>(world_ranks.size()); }

  // As "ranks 1 and 3", by their ranks in the whole job, which is how users and logs know them.
  std::string name(std::span<const int> ranks) const;
  std::string name(int member) const { return name({&member, 1}); }

  // As "group '2' (ranks 1 and 3)".
  std::string describe() const;

  int rank;
  std::vector<int> world_ranks;
  Duration timeout;
  // NOLINTBEGIN(readability-redundant-member-init): with these, GCC lets an initializer leave them out.
  std::string group{};        // Its name.
  std::vector<Card> cards{};  // By rank, if they are known.
                              // NOLINTEND(readability-redundant-member-init)
  uint64_t id = 0;            // Alike on all ranks, and new with each introduction.
  Watch* watch = nullptr;     // Without one, only the time-out ends a deadlock.
};

// A group whose ranks can tell each other things, slowly. It serves setting up.
struct Team : Roster {
  // The texts of the ranks in `among`, which all make this call. It throws RankError if some do not arrive in time.
  using Meet = std::function<std::vector<std::string>(const Roster& among, const std::string& mine)>;

  // Collective: every rank's text, by rank.
  std::vector<std::string> gather(const std::string& mine) const { return meet(*this, mine); }

  // Likewise, and the ranks also exchange their cards.
  std::vector<std::string> introduce(const std::string& mine);

  // The team of some of the ranks, this one among them.
  Team part(std::span<const int> ranks) const;

  // Lends the team to a driver's function. An error in gather() is thrown in place of the driver's.
  void lend(const std::function<void(const KeelTeam&)>& call) const;

  Meet meet;
  Card card{};

  // Gets the cards at an introduction. Another meeting follows, so their files are still there to open.
  std::function<void(const std::vector<Card>&)> greet = nullptr;
};

// Equal for the processes that can pass each other descriptors: those of one user, kernel and network namespace.
std::string machine_name();

// For the process's exit: every wait for another rank fails from now on.
void stop_waiting_for_ranks();
bool stopped_waiting_for_ranks();

}  // namespace keel::ranks
