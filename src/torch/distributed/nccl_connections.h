#pragma once

#include <set>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "distributed/group.h"

namespace keel::distributed {

// The communicators that ProcessGroupNCCL would have made for a group: one for each device that it has been used on,
// and one for each peer of an unbatched send or receive.
//
// Making one blocks the host until all its ranks have come, and fails if two have the same device.
class NcclConnections {
 public:
  NcclConnections(Group& group, c10::intrusive_ptr<c10d::Store> store, int ranks)
      : group_(group), store_(std::move(store)), ranks_(ranks) {}

  // `name` is a literal.
  void connect_all(const char* name, int device);
  void connect_pair(const char* name, int device, Lane lane);

  // Returns the lowest device that has been used.
  std::optional<int> used_device();

 private:
  using Identities = std::vector<uint64_t>;  // Each names a rank's device, or is zero if the rank has no part.
  using Trade = void (*)(collectives::Communicator&, Lane, Identities&);

  void connect(const char* name, int device, Lane lane, Trade trade);
  void meet(const char* name, int device, Lane lane, Trade trade);
  void check_distinct(const Identities& identities, int device) const;

  Group& group_;
  const c10::intrusive_ptr<c10d::Store> store_;
  const int ranks_;
  std::mutex mutex_;
  std::set<std::pair<int, Lane>> made_;
};

}  // namespace keel::distributed
