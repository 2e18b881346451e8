#pragma once

#include "memory/history.h"
#include "memory/stats.h"

namespace keel::memory {

// Where one pool reports what happens to it: its own counters, the totals, and the history.
class Ledger {
 public:
  Ledger(Stats& stats, History& history, bool small, PoolId id)
      : stats_(stats), usage_(small ? stats.small_pool : stats.large_pool), history_(history), small_(small), id_(id) {}

  bool small() const { return small_; }
  PoolId id() const { return id_; }
  const Context& context() const { return history_.context; }

  void note_allocated(const Block& block) const {
    const size_t size = block.size;
    const size_t requested = block.requested;
    for_both([=](Usage& usage) {
      usage.allocation.increase(1);
      usage.allocated_bytes.increase(size);
      usage.active.increase(1);
      usage.active_bytes.increase(size);
      usage.requested_bytes.increase(requested);
    });
  }
  void note_freed(const Block& block) const {
    for_both([size = block.size](Usage& usage) {
      usage.allocation.decrease(1);
      usage.allocated_bytes.decrease(size);
    });
  }
  void note_reusable(const Block& block) const {
    for_both([size = block.size, requested = block.requested](Usage& usage) {
      usage.active.decrease(1);
      usage.active_bytes.decrease(size);
      usage.requested_bytes.decrease(requested);
    });
  }

  // These count the free blocks of plain segments that have neighbours.
  void note_split(const Block& block) const;
  void note_unsplit(const Block& block) const;

  // These count memory that came from the driver, or went back. As on CUDA, pages count as no segment.
  void note_acquired(const Block& block, bool paged) const;
  void note_released(const Block& block, bool paged) const;

  void trace(History::Action action, const Block& block) const {
    history_.record(action, block.address, block.requested, block.owner, id_);
  }

 private:
  void increase(Counter Usage::* counter, size_t amount) const {
    (stats_.all.*counter).increase(amount);
    (usage_.*counter).increase(amount);
  }
  void decrease(Counter Usage::* counter, size_t amount) const {
    (stats_.all.*counter).decrease(amount);
    (usage_.*counter).decrease(amount);
  }

  template <class Update>
  void for_both(Update update) const {
    update(stats_.all);
    update(usage_);
  }

  Stats& stats_;
  Usage& usage_;
  History& history_;
  bool small_;
  PoolId id_;
};

}  // namespace keel::memory
