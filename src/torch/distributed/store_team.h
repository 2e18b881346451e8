#pragma once

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#include "ranks/team.h"

namespace keel::distributed {

inline constexpr const char* kWorldGroup = "0";

// Returns null if no group has this name.
c10::intrusive_ptr<c10d::ProcessGroup> find_group(const std::string& name);

// Any backend's group will do.
ranks::Roster roster_of(c10d::ProcessGroup& group);

// Before their introduction, ranks are known from the default group, if they are numbered as there. Otherwise it is
// empty.
std::vector<ranks::Card> expected_cards(const ranks::Roster& roster);

// Returns a team that meets through a c10d store, which also keeps count of its meetings. `name` is a literal: that of
// the program's call.
ranks::Team team_of(const c10::intrusive_ptr<c10d::Store>& store, const ranks::Roster& roster, const char* name);

// Takes this rank's part in the next meeting without waiting for it, and makes it fail on the others for this reason.
void refuse_meeting(c10d::Store& store, const ranks::Roster& roster, const std::string& reason);

}  // namespace keel::distributed
