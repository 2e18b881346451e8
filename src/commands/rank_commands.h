#pragma once

#include "commands/command.h"

// The commands in which a process's host deals with other ranks. Work on streams has a RankOrdering instead.
namespace keel {

namespace ranks {
struct Team;
}
namespace symmetric {
class Region;
class Window;
}  // namespace symmetric

// A team is about to meet, and observers may add to what its ranks exchange. With a region, executing it holds the
// meeting and sets the window.
struct Rendezvous : Command {
  explicit Rendezvous(ranks::Team& team, const symmetric::Region* region = nullptr)
      : Command(kRendezvous), team(team), region(region) {}

  ranks::Team& team;
  const symmetric::Region* const region;
  std::shared_ptr<symmetric::Window> window;
};

// The host is about to communicate through CPU tensors. Calls on a channel are matched by count if they are collective.
struct HostCollective final : Command {
  HostCollective(uint64_t channel, bool is_counted)
      : Command(kHostCollective), channel(channel), is_counted(is_counted) {}

  const uint64_t channel;
  const bool is_counted;
};

// The program has the addresses of this buffer's signal pads, so its kernels can order the ranks without any command.
struct ExposeSignals final : Command {
  explicit ExposeSignals(const void* buffer) : Command(kExposeSignals), buffer(buffer) {}

  const void* const buffer;
};

}  // namespace keel
