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

  void increase(Counter Usage::* counter, size_t amount) const {
    (stats_.all.*counter).increase(amount);
    (usage_.*counter).increase(amount);
  }
  void decrease(Counter Usage::* counter, size_t amount) const {
    (stats_.all.*counter).decrease(amount);
    (usage_.*counter).decrease(amount);
  }

  void note_allocated(const Block& block) const {
    increase(&Usage::allocation, 1);
    increase(&Usage::allocated_bytes, block.size);
    increase(&Usage::active, 1);
    increase(&Usage::active_bytes, block.size);
    increase(&Usage::requested_bytes, block.requested);
  }
  void note_freed(const Block& block) const {
    decrease(&Usage::allocation, 1);
    decrease(&Usage::allocated_bytes, block.size);
  }
  void note_reusable(const Block& block) const {
    decrease(&Usage::active, 1);
    decrease(&Usage::active_bytes, block.size);
    decrease(&Usage::requested_bytes, block.requested);
  }

  // Memory that came from the driver, or went back. As on CUDA, pages count as no segment.
  void note_acquired(const Block& block, bool paged) const;
  void note_released(const Block& block, bool paged) const;

  void trace(History::Action action, const Block& block) const {
    history_.record(action, block.address, block.requested, block.owner, id_);
  }

 private:
  Stats& stats_;
  Usage& usage_;
  History& history_;
  bool small_;
  PoolId id_;
};

}  // namespace keel::memory
