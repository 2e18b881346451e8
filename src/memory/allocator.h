#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "memory/pool.h"
#include "memory/stream_order.h"
#include "runtime/mutex.h"

// The block engine: the caching allocators for device and pinned memory, their settings, statistics and history, and a
// replay of recorded requests. It knows nothing of PyTorch.
//
// Ordering: a freed block may be reused at once on its own stream. stream_order.h says when another stream may have it.
// Allocator and PinnedHeap lock, and the pools beneath them do not.
// Lifetime: a Block belongs to its pool, and the caller's pointer to it is valid until the free.
// Failure: an allocation that does not fit throws OutOfMemory, and leaves the allocator usable. A free never throws.
namespace keel::memory {

struct PoolOptions {
  bool use_on_oom = false;  // Requests that are aimed at no private pool may take its free blocks before they fail.
  bool no_split = false;
};

// One device's caching allocator. Any thread may call it, and it holds no lock while it waits.
class Allocator {
 public:
  Allocator(Device& device, const Config& config);

  // `bytes` is not zero. Throws OutOfMemory, after which the allocator is as usable as before.
  Block* allocate(size_t bytes, Stream& stream, PoolId id = 0);
  void free(Block* block) noexcept;

  // Makes a block live again where a snapshot had it. Throws unless that memory is free.
  Block* allocate_again(const BlockInfo& was);

  // Keeps the block, once freed, from reuse until `stream` has finished what was queued at the free.
  void record_stream(Block* block, Stream& stream);
  void erase_stream(Block* block, Stream& stream);  // This undoes record_stream().

  // Waits for the device, and gives the driver all that holds no live block.
  void empty_cache();

  // Does the same, but keeps the physical pages for later use. Throws unless memory is mapped in pages.
  void empty_virtual_cache();

  Config config() const;

  // The settings apply to later requests. The policy cannot change.
  void configure(const Config& config);

  // A private pool is made by its first use. Its memory is released only after its last, and after the work that is
  // queued by then, since a graph's replays use its free blocks.
  void use_pool(PoolId id, PoolOptions options = {});
  void drop_pool(PoolId id);
  int pool_uses(PoolId id) const;

  bool contains(const void* address) const;

  // Returns the live block that holds an address, or null. The caller must be keeping it alive.
  Block* live_block_at(uintptr_t address) const;

  // Calls `queue`, which queues work on freed bytes, and keeps them from the driver until that work is done. Returns
  // false without calling it if the driver has any of them back already.
  using Range = std::pair<uintptr_t, uintptr_t>;
  bool use_freed(std::span<const Range> ranges, const std::function<void()>& queue);

  Stats stats() const;
  void reset_peak_stats();
  void reset_accumulated_stats();

  void record_history(const History::Options& options, bool clear);
  Snapshot snapshot();

  // See Pool::restore().
  std::vector<Block*> restore(const SegmentInfo& segment);

  void check_invariants() const;

 private:
  using Lock = std::unique_lock<Mutex>;

  struct Pools {
    Pools(Allocator& allocator, PoolId id, PoolOptions options);

    Pool& of(bool is_small) { return is_small ? small : large; }

    Pool small;
    Pool large;
    PoolOptions options;
    int uses = 0;
  };

  // The state of one allocation that missed the cache.
  struct Miss {
    Lock& lock;
    Pool& pool;
    size_t size;
    int owner;
    Context context;
    bool polled;
  };

  const Placement& placement_of(const Pool& pool) const { return placements_[pool.ledger().small() ? 1 : 0]; }
  void choose_paths();
  Pools& pools_of(PoolId id);
  std::vector<Pool*> all_pools() const;
  Block* block_at(uintptr_t address) const;
  bool free_again(Range range);
  Context gather(History::Stacks needed) const;
  Block* allocate_in_general(size_t bytes, Stream& stream, PoolId id);
  Block* hand_out(Block* block, const Context& context);
  void free_in_general(Block* block) noexcept;
  void poll();
  void recycle(Block* block) noexcept;

  // allocator_miss.cpp has these ways to serve a miss.
  Block* resolve(Miss& miss);
  Block* resolve_compactly(Miss& miss);
  Block* resolve_as_vendors_do(Miss& miss);
  Block* reuse(Miss& miss);
  Block* grow(const Miss& miss);
  Block* borrow(const Miss& miss);
  bool too_much_awaits_events(const Miss& miss) const;
  bool wait_for_progress(Miss& miss);
  void collect_garbage(Miss& miss);
  bool release_oversize_blocks(Miss& miss);
  std::vector<Block*> releasable_segments(const Pool& pool) const;
  void drain(Lock& lock);
  void wait_for_all(Lock& lock);
  void release_cache(Release release);
  size_t limit() const;
  size_t reserved() const { return stats_.all.reserved_bytes.current(); }
  [[noreturn]] void raise_out_of_memory(const Miss& miss, size_t tried);

  Device& device_;
  const bool started_with_fraction_;
  mutable Mutex mutex_;
  bool plain_ = false;  // The policy is compact with no history or padding, so the fast paths serve.
  Config config_;
  std::array<Placement, 2> placements_;  // The large pool's comes first.
  Stats stats_;
  History history_;
  bool recording_ = false;
  std::atomic<History::Stacks> stacks_;  // These two are read before the lock is taken.
  std::atomic<Context (*)()> gather_{nullptr};
  StreamOrder order_;
  mutable Pools default_pools_;
  mutable std::map<PoolId, Pools> private_pools_;
};

}  // namespace keel::memory
