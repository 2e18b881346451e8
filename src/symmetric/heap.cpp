#include "symmetric/heap.h"

#include <thread>

#include "runtime/process.h"

namespace keel::symmetric {

void* Heap::allocate(Device& device, const Team* world, size_t buffer_size, size_t pad_size) {
  const auto region = std::make_shared<Region>(device, world, buffer_size, pad_size);
  const std::scoped_lock lock(mutex_);
  entries_[region->data()].region = region;
  return region->data();
}

void Heap::free(const void* address) noexcept {
  if (process::forked()) {
    return;
  }
  decltype(entries_)::node_type entry;  // Destroying it waits for the device, so it outlives the lock.
  const std::scoped_lock lock(mutex_);
  entry = entries_.extract(address);
}

std::shared_ptr<Region> Heap::find(const void* address) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.lower_bound(address);
  return found != entries_.end() && found->second.region->holds(address, 0) ? found->second.region : nullptr;
}

std::set<Device*> Heap::devices() const {
  const std::scoped_lock lock(mutex_);
  std::set<Device*> devices;
  for (const auto& [address, entry] : entries_) {
    devices.insert(&entry.region->device());
  }
  return devices;
}

std::shared_ptr<Window> Heap::window(const Region& region, const std::string& group) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(region.data());
  return entry != entries_.end() && entry->second.windows.contains(group) ? entry->second.windows.at(group) : nullptr;
}

std::shared_ptr<Window> Heap::rendezvous(const std::shared_ptr<Region>& region, const std::string& group,
                                         const Team& team) {
  const auto turn = take_turn(group);
  if (auto known = window(*region, group)) {
    return known;
  }
  auto made = std::make_shared<Window>(region, team);
  const std::scoped_lock lock(mutex_);
  if (const auto entry = entries_.find(region->data()); entry != entries_.end()) {
    entry->second.windows[group] = made;
  }
  return made;
}

// Its holder waits for other ranks, so waiting for it must release the GIL too.
std::unique_lock<std::mutex> Heap::take_turn(const std::string& group) {
  std::unique_lock lock(mutex_);
  std::unique_lock turn(turns_[group], std::try_to_lock);
  lock.unlock();
  if (!turn) {
    wait_until([&] {
      std::this_thread::sleep_for(Duration(1));
      return turn.try_lock();
    });
  }
  return turn;
}

}  // namespace keel::symmetric
