#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>

#include "memory/free_set.h"
#include "memory/ledger.h"
#include "memory/placement.h"
#include "memory/segment.h"

namespace keel::memory {

// A request that its stream's free blocks could not serve.
struct Claim {
  bool may_use(const Block& block) const {
    return block.is_free() && (block.owner == owner || (!placement.exact && block.epoch <= safe_epoch));
  }
  bool may_map(const Block& block) const { return block.is_unmapped() && (block.owner == owner || !placement.exact); }

  const Placement& placement;
  size_t size;
  int owner;
  uint64_t safe_epoch = 0;   // Under compact, any stream's block may be used if it was freed by then.
  size_t budget = kNoLimit;  // At most this much may be taken from the driver.
};

// How much of a pool's free memory to give the driver.
struct Release {
  uint64_t safe_epoch;       // Only what was freed by then may go.
  size_t enough = kNoLimit;  // The release stops after this many bytes.
  bool keep_pages = false;   // Only the addresses are given up.
};

// Placement: splits segments into blocks and merges them again. It neither locks nor waits.
//
// Each free block is in the set of the stream that owns it. Neighbours merge only if they have one owner, so that a
// block just freed does not keep other streams from the older one beside it.
class Pool {
 public:
  Pool(Device& device, Source::Kind kind, Ledger ledger, bool splits = true)
      : source_(device, kind), ledger_(ledger), splits_(splits) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() = default;

  Device& device() const { return source_.device(); }
  const Ledger& ledger() const { return ledger_; }

  // These return a block that was taken from the free set, split and marked live in one step, or null.
  Block* take(size_t size, int owner, const Placement& placement);  // It uses the owner's free blocks.
  Block* take_compactly(size_t size, int owner);                    // So does this, in a default pool under compact.
  Block* adopt(const Claim& claim);                                 // It uses other streams' free blocks.
  Block* grow(const Claim& claim);                                  // It asks the driver.

  // Takes a given part of a free block. Throws if that memory is not free.
  Block* take_part(Block* block, const BlockInfo& part);

  // Makes a live or pending block free. Returns the block that it became part of.
  Block* give_back(Block* block) noexcept;

  // These return the bytes released.
  size_t release(const Release& release);
  size_t release(Block* free_block);

  // Returns them in the order of (owner, size, address).
  std::vector<Block*> free_blocks() const;

  // Counts a search, for garbage collection; a free block's age is the number since it was last used.
  void count_search() { ++searches_; }
  void note_use(Block& block) const { block.searches = searches_; }
  uint32_t age_of(const Block& block) const { return searches_ - block.searches; }

  size_t free_bytes() const;
  size_t free_bytes_of_others(int owner) const { return free_bytes() - (free_[owner] ? free_[owner]->bytes() : 0); }
  bool contains(uintptr_t address) const;
  Block* block_at(uintptr_t address) const;  // It may be in any state, and is null outside the segments.
  bool holds_spare_pages() const { return source_.has_spare_pages(); }
  bool empty() const { return segments_.empty(); }

  void describe(std::vector<SegmentInfo>& segments) const;

  // Rebuilds a snapshot's segment, if the driver answers with the recorded addresses. Returns the live blocks.
  std::vector<Block*> restore(const SegmentInfo& segment, const Placement& placement);

  // Adds what the blocks amount to, to `found`.
  void check_invariants(Usage& found) const;

 private:
  const Segment* segment_at(uintptr_t address) const;

  Block* carve(Block* block, size_t size, const Placement& placement);
  void make_live(Block* block, size_t size, bool splits);
  Block* align(Block* block, size_t size, size_t alignment);

  Block* find_foreign_block(const Claim& claim) const;
  Block* find_foreign_run(const Claim& claim) const;
  Block* find_gap(const Claim& claim) const;
  Block* add_segment(size_t size, size_t page_size, int owner);
  Block* claim_run(Block* start, const Claim& claim);
  Block* map_front(Block* gap, size_t size, int owner);
  Block* transfer(Block* block, size_t size, int owner);
  size_t release_detached(Block* block, bool keep_pages);
  void remove_segment(Block* whole);

  // These edit a segment's list of blocks. The blocks concerned are in no free set.
  Block* new_block();
  Block* make_block();
  Block* split(Block* block, size_t size);
  void absorb_next(Block* block) noexcept;

  FreeSet& free_set(int owner);
  void add_free(Block* block) noexcept;
  void remove_free(Block* block) noexcept;
  Block* merge_and_add_free(Block* block) noexcept;
  Block* merge_and_add_gap(Block* block);

  Source source_;
  const Ledger ledger_;
  const bool splits_;
  uint32_t searches_ = 0;

  std::array<std::unique_ptr<FreeSet>, Device::kMaxStreams> free_;
  std::vector<const FreeSet*> used_sets_;
  std::map<uintptr_t, Block*> gaps_;  // These are the unmapped blocks.
  std::map<uintptr_t, std::unique_ptr<Segment>> segments_;

  std::deque<Block> blocks_;
  Block* spare_blocks_ = nullptr;  // They are linked by `next`.
};

}  // namespace keel::memory
