// How a pool finds memory for a stream that has none.

#include <utility>

#include "memory/pool.h"
#include "runtime/bytes.h"
#include "runtime/process.h"

namespace keel::memory {
namespace {

// Returns the usable bytes from `start` on, counted until there are enough.
size_t run_size(const Block* start, const Claim& claim, bool across_gaps) {
  size_t size = 0;
  for (const Block* block = start; block != nullptr && size < claim.size; block = block->next) {
    if (!claim.may_use(*block) && !(across_gaps && claim.may_map(*block))) {
      break;
    }
    size += block->size;
  }
  return size;
}

// Returns the first of the usable blocks that end at `block`.
Block* run_start(Block* block, const Claim& claim) {
  while (block->previous != nullptr && claim.may_use(*block->previous)) {
    block = block->previous;
  }
  return block;
}

}  // namespace

Block* Pool::adopt(const Claim& claim) {
  Block* start = find_foreign_block(claim);
  if (start == nullptr) {
    start = find_foreign_run(claim);
  }
  return start != nullptr ? claim_run(start, claim) : nullptr;
}

Block* Pool::grow(const Claim& claim) {
  const Placement& placement = claim.placement;
  if (placement.page_size == 0) {
    const size_t size = placement.segment_size(claim.size);
    Block* block = size <= claim.budget ? add_segment(size, 0, claim.owner) : nullptr;
    return block != nullptr ? carve(block, claim.size, placement) : nullptr;
  }
  Block* start = find_gap(claim);
  if (start == nullptr) {
    const size_t range = std::min(placement.range_size, process::spare_addresses());
    start = add_segment(std::max(range, claim.size), placement.page_size, claim.owner);
  }
  if (start == nullptr) {
    start = add_segment(claim.size, placement.page_size, claim.owner);  // Addresses are running out.
  }
  if (start == nullptr) {
    return nullptr;
  }
  Block* block = claim_run(start, claim);
  if (block == nullptr && start->is_unmapped() && !start->is_split()) {
    gaps_.erase(start->address);
    remove_segment(start);
  }
  return block;
}

Block* Pool::find_foreign_block(const Claim& claim) const {
  Block* best = nullptr;
  for (const auto& free : free_) {
    Block* block = free ? free->lower_bound(claim.size) : nullptr;
    while (block != nullptr && !claim.may_use(*block)) {
      block = free->after(block);
    }
    if (block != nullptr && (best == nullptr || block->size < best->size)) {
      best = block;
    }
  }
  return best;
}

Block* Pool::find_foreign_run(const Claim& claim) const {
  for (const auto& free : free_) {
    for (Block* block = free ? free->first() : nullptr; block != nullptr; block = free->after(block)) {
      const bool starts_run = block->previous == nullptr || !claim.may_use(*block->previous);
      if (starts_run && run_size(block, claim, /*across_gaps=*/false) >= claim.size) {
        return block;
      }
    }
  }
  return nullptr;
}

Block* Pool::find_gap(const Claim& claim) const {
  for (const auto& [address, gap] : gaps_) {
    if (Block* start = run_start(gap, claim);
        claim.may_map(*gap) && run_size(start, claim, /*across_gaps=*/true) >= claim.size) {
      return start;
    }
  }
  return nullptr;
}

// Returns the block that covers it: free if it is plain, and otherwise unmapped.
Block* Pool::add_segment(size_t size, size_t page_size, int owner) {
  auto segment = Segment::create(source_, page_size != 0 ? round_up(size, page_size) : size, page_size);
  if (!segment) {
    return nullptr;
  }
  free_set(owner);
  Block* block = new_block();
  *block = Block{};
  block->address = segment->address();
  block->size = segment->size();
  block->state = segment->paged() ? Block::State::kUnmapped : Block::State::kFree;
  block->paged = segment->paged();
  block->owner = owner;
  block->pool = this;
  block->segment = segment.get();
  segment->first = block;
  segment->context = ledger_.context();
  segments_.emplace(block->address, std::move(segment));
  if (block->is_unmapped()) {
    return merge_and_add_gap(block);
  }
  ledger_.note_acquired(*block, /*paged=*/false);
  add_free(block);
  return block;
}

// Makes a live block of the front of a run, taking no more from other streams and the driver than it needs.
Block* Pool::claim_run(Block* start, const Claim& claim) {
  free_set(claim.owner);
  const uintptr_t end = start->address + claim.size;
  size_t budget = claim.budget;
  for (Block* block = start;; block = block->next) {
    size_t needed = std::min(block->size, end - block->address);
    if (block->is_unmapped()) {
      needed = round_up(needed, block->segment->page_size());
      block = needed <= budget ? map_front(block, needed, claim.owner) : nullptr;
      if (block == nullptr) {
        return nullptr;
      }
      budget -= needed;
    } else if (block->owner != claim.owner) {
      block = transfer(block, needed, claim.owner);
    }
    if (block->end() >= end) {
      return carve(block, claim.size, claim.placement);
    }
  }
}

// Returns the free block that the new pages became part of, or null if the source is out of memory.
Block* Pool::map_front(Block* gap, size_t size, int owner) {
  if (!gap->segment->map(gap->address, size)) {
    return nullptr;
  }
  gaps_.erase(gap->address);
  if (gap->size > size) {
    Block* rest = split(gap, size);
    gaps_.emplace(rest->address, rest);
  }
  gap->state = Block::State::kFree;
  gap->owner = owner;
  gap->epoch = 0;
  ledger_.note_acquired(*gap, /*paged=*/true);
  return merge_and_add_free(gap);
}

// Gives the first `size` bytes of a free block to another stream. Returns the block that they became part of.
Block* Pool::transfer(Block* block, size_t size, int owner) {
  remove_free(block);
  if (block->size > size) {
    add_free(split(block, size));
  }
  block->owner = owner;
  return merge_and_add_free(block);
}

Block* Pool::merge_and_add_gap(Block* block) {
  if (block->next != nullptr && block->next->is_unmapped()) {
    gaps_.erase(block->next->address);
    absorb_next(block);
  }
  if (block->previous != nullptr && block->previous->is_unmapped()) {
    block = block->previous;
    absorb_next(block);
  }
  gaps_.emplace(block->address, block);
  return block;
}

}  // namespace keel::memory
