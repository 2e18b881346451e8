#pragma once

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#include "symmetric/team.h"

namespace keel::distributed {

// Null if there is none of this name.
c10::intrusive_ptr<c10d::ProcessGroup> find_group(const std::string& name);

// A team that meets through a c10d store, which also keeps count of its meetings.
symmetric::Team team_of(const c10::intrusive_ptr<c10d::Store>& store, const symmetric::Roster& roster);

// Takes this rank's part in the next meeting without waiting for it, and makes it fail on the others for this reason.
void refuse_meeting(c10d::Store& store, const symmetric::Roster& roster, const std::string& reason);

}  // namespace keel::distributed
