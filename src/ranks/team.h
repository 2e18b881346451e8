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

// How a job's ranks know each other: who is in a group, their meetings for setting up, and the watch for deadlocks.
//
// Ordering: a function that is called collective must be called by all of a team's ranks, in the same order.
// Lifetime: the files through which ranks watch each other have no names, so nothing is left when the processes die.
// Failure: a rank that is gone or late, or that disagrees, makes the others throw RankError. Without a watch, only the
// time-out ends a deadlock.
namespace keel::ranks {

using Duration = std::chrono::milliseconds;

// The ranks have failed each other: one is gone or late, or they disagree.
class RankError : public Error {
 public:
  using Error::Error;
};

class Watch;

// The function that the program called, and its line.
struct Call {
  const char* name;
  const SourceLocation* place;
};

// The files through which the ranks of a machine keep an eye on each other. Any may be missing.
struct Card {
  FileAddress status;     // The process's Watch writes this file.
  FileAddress clock_log;  // Its sanitizer writes this one.
  FileAddress history;    // This has the accesses to the symmetric buffer that the meeting is about.
};

// The members of a group.
struct Roster {
  int size() const { return static_cast<int>(world_ranks.size()); }

  // Returns text like "ranks 1 and 3", with their ranks in the whole job, by which users and logs know them.
  std::string name(std::span<const int> ranks) const;
  std::string name(int member) const { return name({&member, 1}); }

  // Returns text like "group '2' (ranks 1 and 3)".
  std::string describe() const;

  int rank;
  std::vector<int> world_ranks;
  Duration timeout;
  // NOLINTBEGIN(readability-redundant-member-init): with these, GCC lets an initializer leave them out.
  std::string group{};        // This is the group's name.
  std::vector<Card> cards{};  // Each rank has one, if they are known.
                              // NOLINTEND(readability-redundant-member-init)
  uint64_t id = 0;            // All ranks have the same id, which is new with each introduction.
  Watch* watch = nullptr;     // Without one, only the time-out ends a deadlock.
};

// A group whose ranks can tell each other things, slowly. It serves setting up.
struct Team : Roster {
  // Returns the texts of the ranks in `among`, which all call it. It throws RankError if some do not arrive in time.
  using Meet = std::function<std::vector<std::string>(const Roster& among, const std::string& mine)>;

  // All ranks call this together. It returns every rank's text, by rank.
  std::vector<std::string> gather(const std::string& mine) const { return meet(*this, mine); }

  // Does the same, and the ranks also exchange their cards.
  std::vector<std::string> introduce(const std::string& mine);

  // Returns the team of some of the ranks, which must include this one.
  Team part(std::span<const int> ranks) const;

  // Lends the team to a driver's function. An error in gather() is thrown in place of the driver's.
  void lend(const std::function<void(const KeelTeam&)>& call) const;

  Meet meet;
  Card card{};

  // Gets the cards at an introduction. Another meeting follows, so their files are still there to open.
  std::function<void(const std::vector<Card>&)> greet = nullptr;
};

// Processes with one name can pass each other descriptors: they have one user, kernel and network namespace.
std::string machine_name();

// The process calls this as it exits. Every wait for another rank fails from then on.
void stop_waiting_for_ranks();
bool stopped_waiting_for_ranks();

}  // namespace keel::ranks
