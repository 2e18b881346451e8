#include "allocators/registered_memory.h"

#include <map>
#include <mutex>

#include "allocators/pinned_allocator.h"

namespace keel::registered_memory {
namespace {

std::mutex& mutex() {
  static auto* const instance = new std::mutex;
  return *instance;
}

// Each range's start maps to its end.
auto& ranges() {
  static auto* const instance = [] {
    hold_across_forks<mutex>();
    return new std::map<uintptr_t, uintptr_t, std::greater<>>;
  }();
  return *instance;
}

bool overlaps(uintptr_t address, size_t bytes) {
  const auto last = ranges().lower_bound(address + bytes - 1);
  return last != ranges().end() && last->second > address;
}

}  // namespace

bool add(uintptr_t address, size_t bytes) {
  const std::scoped_lock lock(mutex());
  return !overlaps(address, bytes) && ranges().emplace(address, address + bytes).second;
}

bool remove(uintptr_t address) {
  const std::scoped_lock lock(mutex());
  return ranges().erase(address) != 0;
}

bool contains(const void* address) {
  const std::scoped_lock lock(mutex());
  return overlaps(reinterpret_cast<uintptr_t>(address), 1);
}

}  // namespace keel::registered_memory
