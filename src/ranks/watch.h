#pragma once

#include <optional>

#include "ranks/deadlock.h"
#include "ranks/team.h"
#include "runtime/stream.h"

namespace keel::ranks {

// A wait for other ranks, as it stands.
struct Waiting {
  struct Missing {
    int rank;  // This is its rank in the roster.
    bool has_queued = false;
  };

  // Returns two indented lines for a report.
  std::string describe() const;

  const Roster& roster;
  Call call;
  const Stream* stream;  // It is null if the calling thread is the program's.
  Duration waited;
  std::vector<Missing> missing{};  // NOLINT(readability-redundant-member-init): as in Roster.
  bool needs_all = true;           // Otherwise any one of them could end it.
  bool is_optional = false;        // A program may end with it unfinished.
  bool can_give_way = false;       // A deadlock that it is part of is told to it alone, in an empty report.
};

// A process's part in finding deadlocks. It has no thread: those who wait do the work, and only once they have waited
// for a while.
//
// A process whose streams have all stood still for a time says so in a file, with what it waits for. It has to keep
// saying so, which one that is stopped cannot. Each reads the others' files, and the first of those that are deadlocked
// prints the report and ends the waits of all.
//
// The files are written at different times. So all that one says must have been true for kSettling, which is longer
// than its news is believed. Then there was a moment at which all of them were true together.
class Watch {
 public:
  // `streams` gives all of the process's. Their driver must allow stream_query in a callback.
  explicit Watch(std::function<std::vector<Stream*>()> streams);

  const FileAddress& address() const { return status_->address(); }
  void get_to_know(const FileAddress& process);

  // Returns false for a process that this one never knew.
  bool has_exited(const FileAddress& process);

  // This process may be about to fail, so those who miss it should wait to see. That holds until it joins a group.
  void note_ending();
  void note_exit_status(int status);

  // Returns whether a process that has left this group did so without failing. The answer is empty while it is too
  // early to tell, and false in doubt.
  std::optional<bool> has_left_well(const Roster& roster, int rank);

  // These serve sequences of calls that keep no count in shared memory. In doubt, a process has made the call.
  void note_calls(uint64_t sequence, uint64_t calls);
  bool has_made_calls(const FileAddress& process, uint64_t sequence, uint64_t calls);

  // Call every few milliseconds during a wait. A report means that it will never end.
  std::optional<std::string> check_for_deadlock(const Waiting& waiting);

  // Keeps the report of a deadlock that was found elsewhere.
  void note_report(std::string report, const SourceLocation* place);

  // Returns whether note_host_blocked() could matter now.
  bool is_suspicious();

  // Call this every few milliseconds while the program cannot launch anything until one of its waits in Keel is over.
  // `keels_own_wait` is as in a Standstill.
  void note_host_blocked(std::string_view keels_own_wait = {});

  // Returns the last report, if no failure has been raised since.
  std::optional<std::string> unheard_report();

  // How long a wait lasts before it is looked at, and how long nothing must then change.
  static constexpr Duration kPatience{200};
  static constexpr Duration kSettling{500};

  // A rank that leaves may be dying of an error. Launchers blame the first to exit, so it gets this head start.
  static constexpr Duration kTimeToExit{1000};

 private:
  using Time = std::chrono::steady_clock::time_point;  // This clock is the same in all processes.

  struct Count {
    uint64_t sequence;
    uint64_t calls;
  };

  struct Status {
    Time said_at;
    Standstill standstill;
    Time condemned_at;  // The waits that were under way then are over.
    FixedText<16'000> report;
    FixedList<FileAddress, 256> condemned;
    size_t unaware;  // This many of those waits have yet to learn of it.
    FixedList<Count, 1024> counts;
    bool is_ending;
    bool has_ended_well;
  };

  struct BlockedWait {
    const Stream* stream;
    Time seen_at;
    Duration waited;
    Standstill::Wait wait;
  };

  void look(Time now);
  bool stands_still(Time now);
  void judge(Time now);
  void wait_until_all_are_aware();
  std::shared_ptr<Shared<Status>> status_of(const FileAddress& process);
  void keep(std::string report, const SourceLocation* place);

  const std::function<std::vector<Stream*>()> streams_;
  const std::shared_ptr<Shared<Status>> status_ = std::make_shared<Shared<Status>>();

  std::mutex mutex_;
  std::map<FileAddress, std::shared_ptr<Shared<Status>>> known_;
  std::map<const void*, BlockedWait> blocked_waits_;
  std::map<std::pair<uint64_t, int>, Time> missed_at_;  // The key is the roster's id and the rank.
  Time looked_at_;
  Time moved_at_;
  Time must_give_way_at_;
  Time host_blocked_at_;
  Time host_blocked_since_;
  std::pair<Time, std::string> keels_own_wait_;
  uint64_t progress_ = 0;
  std::optional<std::string> report_;
  uint64_t failures_before_report_ = 0;
};

// Returns the error's message for a wait whose one missing rank has left, as `how` says. That is a deadlock unless the
// rank has failed. Until this is known there is no message, and the wait should go on.
std::optional<std::string> departure(const Waiting& waiting, const std::string& how);

}  // namespace keel::ranks
