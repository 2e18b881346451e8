#pragma once

#include <mutex>
#include <unordered_map>

#include "memory/pool.h"
#include "memory/stream_order.h"
#include "runtime/mutex.h"

namespace keel::memory {

// How long calls to the driver took, in microseconds.
struct Timer {
  void add(int64_t time) {
    total += time;
    ++count;
    max = std::max(max, time);
    min = min == 0 ? time : std::min(min, time);
  }

  int64_t total = 0;
  int64_t count = 0;
  int64_t max = 0;
  int64_t min = 0;
};

struct PinnedStats {
  Counter live_blocks;  // These are handed out, or await events.
  Counter live_bytes;
  Counter pages;
  Counter owned_bytes;
  Timer map_time;
  Timer unmap_time;
};

// Expandable pinned memory: the block engine over the driver's pinned pages, with one pool for all sizes and streams.
// A request costs what it asked, and each stream's events are polled apart, so a stalled one holds only its own blocks.
class PinnedHeap {
 public:
  PinnedHeap(Device& device, Policy policy);

  // `bytes` is not zero. Throws OutOfMemory after one retry.
  Block* allocate(size_t bytes);
  void free(Block* block) noexcept;

  // Returns false if no live block starts at this address.
  bool record_stream(const void* address, Stream& stream);

  bool contains(const void* address) const;

  // Does not wait: blocks that streams may still use stay.
  void empty_cache();

  PinnedStats stats() const;
  void reset_peak_stats();
  void reset_accumulated_stats();

  // It is held across a fork, so that the child can still ask what is pinned.
  Mutex& mutex() const { return mutex_; }

  void check_invariants() const;

 private:
  void poll();
  void recycle(Block* block) noexcept;
  void make_room(size_t size);
  Block* grow(size_t size);

  template <class Step>
  auto counting_pages(Timer& timer, Step step);

  const bool compact_;
  const size_t pad_;
  Placement placement_;

  mutable Mutex mutex_;
  Stats stats_;
  History history_;  // It is never switched on.
  Pool pool_;
  StreamOrder order_;
  std::unordered_map<uintptr_t, Block*> live_;
  size_t most_live_ = 0;  // This is the peak since the cache was last emptied.
  Counter pages_;
  Timer map_time_;
  Timer unmap_time_;
};

}  // namespace keel::memory
