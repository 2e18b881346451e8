#pragma once

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "pages.h"

namespace keel::host {

// Small pieces of pinned memory. PyTorch's allocator asks for each block apart, and with a mapping each the process
// would run out of mappings long before it ran out of memory.
class Slabs {
 public:
  static constexpr size_t kLargest = kPageSize / 2;

  static Slabs& instance();

  void* take(size_t size);
  void give_back(void* address) noexcept;

 private:
  // One page, cut into pieces of one size.
  struct Slab {
    size_t piece;
    std::vector<std::byte*> free;
  };

  std::mutex mutex_;
  std::map<std::byte*, Slab, std::greater<>> slabs_;
  std::set<std::pair<size_t, std::byte*>> with_room_;  // Each slab is listed by its pieces' size and its address.
};

}  // namespace keel::host
