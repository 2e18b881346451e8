#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <pthread.h>

#include "runtime/stream.h"

namespace keel {

// A pinned block may be freed at any time. In a forked child, and after shutdown, that does nothing.
class PinnedAllocator : public at::HostAllocator {
 public:
  // Returns true for any address inside a pinned block, in a forked child too.
  virtual bool contains(const void* address) const = 0;

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

// Returns whether pinned memory is mapped in pages, and not rounded up to buckets. The settings and the driver fix it
// at first use.
bool pinned_memory_is_expandable();

PinnedAllocator& pinned_allocator();

// This is for Keel's own use, and no observer sees it. It may be freed as soon as the work that needs it is queued on
// that stream.
c10::DataPtr allocate_pinned_for(const Stream& stream, size_t bytes);

// These return the allocators of the two modes.
PinnedAllocator& expandable_pinned_allocator();
PinnedAllocator& bucketed_pinned_allocator();

// This one has the larger blocks that observers ask for, and its statistics are never shown.
PinnedAllocator& unseen_pinned_allocator();

// Makes every fork wait for the mutex, so that no child inherits it held. Each mutex is its own template instance.
template <auto get_mutex>
void hold_across_forks() {
  pthread_atfork([] { get_mutex().lock(); }, [] { get_mutex().unlock(); }, [] { get_mutex().unlock(); });
}

}  // namespace keel
