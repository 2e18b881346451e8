#pragma once

#include <map>
#include <mutex>
#include <set>

#include "symmetric/window.h"

// Symmetric memory: regions that other ranks can reach, and windows that join one region from each rank of a team.
//
// Ordering: a rendezvous is collective. Puts, gets and signals are queued on a stream, and run in its order.
// Lifetime: a region lasts until it has been freed and its last window is gone. Destroying either waits for the device.
// Failure: a rendezvous throws on every rank if their sizes differ. A wait for a signal that never comes fails its
// stream.
namespace keel::symmetric {

// A process's regions, and the windows that each has joined. Any thread may call it.
class Heap {
 public:
  void* allocate(Device& device, const ranks::Team* world, size_t buffer_size, size_t pad_size);

  // The memory stays until its last window is dropped too.
  void free(const void* address) noexcept;

  // Returns the region that an address lies in, or null.
  std::shared_ptr<Region> find(const void* address) const;

  // Keeps an address valid, in this rank's region or in a peer's. Returns null if it is in neither.
  std::shared_ptr<const void> hold(const void* address) const;

  // Returns the devices that have regions.
  std::set<Device*> devices() const;

  // Returns null before the rendezvous.
  std::shared_ptr<Window> window(const Region& region, const std::string& group) const;

  // The first call for each region and group is collective.
  std::shared_ptr<Window> rendezvous(const std::shared_ptr<Region>& region, const std::string& group,
                                     const ranks::Team& team);

 private:
  struct Entry {
    std::shared_ptr<Region> region;
    std::map<std::string, std::shared_ptr<Window>> windows;
  };

  Turn& turn_of(const std::string& group);

  mutable std::mutex mutex_;
  std::map<const void*, Entry, std::greater<>> entries_;
  std::map<std::string, Turn> turns_;  // A group holds one rendezvous at a time.
};

}  // namespace keel::symmetric
