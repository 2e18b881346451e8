#include "device/pinned_allocator.h"

#include "device/backend.h"

namespace keel {

bool pinned_memory_is_expandable() {
  static const bool expandable =
      backend::memory_config().pinned_expandable() && backend::driver().pinned_virtual_memory != nullptr;
  return expandable;
}

PinnedAllocator& pinned_allocator() {
  return backend::settings().sanitize ? guarded_pinned_allocator() : unguarded_pinned_allocator();
}

PinnedAllocator& unguarded_pinned_allocator() {
  return pinned_memory_is_expandable() ? expandable_pinned_allocator() : bucketed_pinned_allocator();
}

}  // namespace keel
