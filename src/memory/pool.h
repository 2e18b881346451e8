#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>

#include "memory/block.h"
#include "memory/free_set.h"
#include "memory/segment.h"
#include "memory/stats.h"

namespace keel::memory {

// Who asks for memory. It may use its own free blocks, and any stream's that was freed by `safe_epoch`.
struct Claim {
  size_t size;
  int owner;
  uint64_t safe_epoch;

  bool may_use(const Block& block) const {
    return block.is_free() && (block.owner == owner || block.epoch <= safe_epoch);
  }
};

// Placement: splits segments into blocks and merges them again. It neither locks nor waits.
//
// Each free block is in the set of the stream that owns it. Neighbours merge only if they have one owner, so that a
// block just freed does not keep other streams from the older one beside it.
class Pool {
 public:
  Pool(Device& device, Ledger ledger) : device_(device), ledger_(ledger) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() = default;

  Device& device() const { return device_; }
  const Ledger& ledger() const { return ledger_; }

  // The best fit among the owner's free blocks, split and marked live in one step. Null if there is none.
  Block* take(size_t size, int owner);

  // Makes a live or pending block free.
  void give_back(Block* block) noexcept;

  size_t free_bytes_of_others(int owner) const;
  bool contains(uintptr_t address) const;

  // Each of these, if it returns true, has left the claimant a free block that fits.
  bool adopt(const Claim& claim);
  bool map_pages(const Claim& claim, size_t range_size, size_t page_size);
  bool add_segment(size_t size, int owner);

  // Gives the driver every whole page and segment that was freed by `safe_epoch`.
  void release(uint64_t safe_epoch);

  // Adds what the blocks amount to, to `found`.
  void check_invariants(Usage& found) const;

 private:
  // The first of the usable blocks that end at `block`.
  static Block* run_start(Block* block, const Claim& claim);

  Block* find_foreign_block(const Claim& claim) const;
  Block* find_foreign_run(const Claim& claim) const;
  Block* find_gap(const Claim& claim) const;
  Block* insert_segment(std::unique_ptr<Segment> segment, Block::State state, int owner);
  bool claim_run(Block* start, const Claim& claim);
  Block* map_front(Block* gap, size_t size, int owner);
  Block* transfer(Block* block, size_t size, int owner);
  void release_block(Block* block);
  void remove_segment(Block* whole);

  // List surgery. The blocks concerned are in no set.
  Block* new_block();
  Block* split(Block* block, size_t size);
  void absorb_next(Block* block) noexcept;

  FreeSet& free_set(int owner);
  void add_free(Block* block) noexcept;
  void remove_free(Block* block) noexcept;
  Block* merge_and_add_free(Block* block) noexcept;
  Block* merge_and_add_gap(Block* block);

  Device& device_;
  const Ledger ledger_;

  std::array<std::unique_ptr<FreeSet>, Device::kMaxStreams> free_;
  std::array<size_t, Device::kMaxStreams> free_bytes_{};
  std::map<uintptr_t, Block*> gaps_;  // The unmapped blocks.
  std::map<uintptr_t, std::unique_ptr<Segment>> segments_;

  std::deque<Block> blocks_;
  Block* spare_blocks_ = nullptr;  // Linked by `next`.
};

}  // namespace keel::memory
