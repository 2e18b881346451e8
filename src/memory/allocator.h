#pragma once

#include <mutex>

#include "memory/pool.h"
#include "memory/stats.h"
#include "memory/stream_order.h"
#include "runtime/mutex.h"

namespace keel::memory {

// One device's caching allocator. Any thread may call it, and it holds no lock while it waits.
class Allocator {
 public:
  explicit Allocator(Device& device);

  // `bytes` is not zero. Throws OutOfMemory, after which the allocator is as usable as before.
  Block* allocate(size_t bytes, Stream& stream);
  void free(Block* block) noexcept;

  // Keeps the block, once freed, from reuse until `stream` has finished what was queued at the free.
  void record_stream(Block* block, Stream& stream);

  // Waits for the device, and gives the driver all that holds no live block.
  void empty_cache();

  bool contains(const void* address) const;

  Stats stats() const;
  void reset_peak_stats();
  void reset_accumulated_stats();

  void check_invariants() const;

 private:
  using Lock = std::unique_lock<Mutex>;

  Block* allocate_slowly(Lock& lock, Pool& pool, size_t size, int owner);
  Block* reuse(Pool& pool, size_t size, int owner);
  Block* grow(Pool& pool, size_t size, int owner);
  bool too_much_awaits_events(const Pool& pool, size_t size, int owner) const;
  bool wait_for_progress(Lock& lock);
  void wait_for_all(Lock& lock);
  void release_safe_memory();
  void poll();
  static void recycle(Block* block) noexcept;
  [[noreturn]] void raise_out_of_memory(size_t size);

  Device& device_;
  mutable Mutex mutex_;
  Stats stats_;
  Pool small_;
  Pool large_;
  StreamOrder order_;
};

}  // namespace keel::memory
