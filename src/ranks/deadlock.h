#pragma once

#include <map>
#include <set>
#include <string>

#include "runtime/fixed.h"
#include "runtime/shared_file.h"

// Finds which processes, among some that have come to a standstill, can never go on.
namespace keel::ranks {

// A process in which every stream is idle, held up by an event, or in one of these waits for other ranks.
struct Standstill {
  struct Awaited {
    bool operator==(const Awaited&) const = default;

    FileAddress process;
    bool has_queued;  // Its part is on one of its streams already, so its host can do no more about it.
  };

  struct Wait {
    int rank;  // This rank is the one that waits.
    bool needs_all;
    bool can_give_way = false;
    FixedList<Awaited, 64> awaited;
    FixedText<1000> description;
  };

  bool host_is_blocked;
  FixedText<200> keels_own_wait;  // It names the operator if the host waits where a chip's would not.
  FixedList<Wait, 32> waits;
};

// The processes that are not among them may yet do anything.
using Standstills = std::map<FileAddress, Standstill>;

// Returns the largest set of processes in which every wait needs something that one of them would have to do.
std::set<FileAddress> find_deadlocked(const Standstills& all);

// Describes a cycle among them, and then all their waits.
std::string describe_deadlock(const Standstills& all, const std::set<FileAddress>& deadlocked);

}  // namespace keel::ranks
