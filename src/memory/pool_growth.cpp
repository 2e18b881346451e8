// How a pool finds memory for a stream that has none, and gives memory back to the driver.

#include <utility>

#include "memory/pool.h"
#include "runtime/bytes.h"

namespace keel::memory {
namespace {

// The usable bytes from `start` on, counted until there are enough.
size_t run_size(const Block* start, const Claim& claim, bool across_gaps) {
  size_t size = 0;
  for (const Block* block = start; block != nullptr && size < claim.size; block = block->next) {
    if (!claim.may_use(*block) && !(across_gaps && block->is_unmapped())) {
      break;
    }
    size += block->size;
  }
  return size;
}

}  // namespace

bool Pool::adopt(const Claim& claim) {
  Block* start = find_foreign_block(claim);
  if (start == nullptr) {
    start = find_foreign_run(claim);
  }
  return start != nullptr && claim_run(start, claim);
}

bool Pool::map_pages(const Claim& claim, size_t range_size, size_t page_size) {
  Block* start = find_gap(claim);
  if (start == nullptr) {
    auto range = Segment::reserve(device_, round_up(std::max(range_size, claim.size), page_size), page_size);
    if (!range) {
      return false;
    }
    start = merge_and_add_gap(insert_segment(std::move(range), Block::State::kUnmapped, claim.owner));
  }
  return claim_run(start, claim);
}

bool Pool::add_segment(size_t size, int owner) {
  auto segment = Segment::allocate(device_, size);
  if (!segment) {
    return false;
  }
  add_free(insert_segment(std::move(segment), Block::State::kFree, owner));
  ledger_.increase(&Usage::segment, 1);
  ledger_.increase(&Usage::reserved_bytes, size);
  ++ledger_.stats().num_device_alloc;
  return true;
}

void Pool::release(uint64_t safe_epoch) {
  const auto is_safe = [=](const Block* block) {
    return block != nullptr && block->is_free() && block->epoch <= safe_epoch;
  };
  std::vector<Block*> runs;
  for (const auto& free : free_) {
    for (Block* block = free ? free->first() : nullptr; block != nullptr; block = free->after(block)) {
      if (is_safe(block) && !is_safe(block->previous)) {
        runs.push_back(block);
      }
    }
  }
  for (Block* block : runs) {
    // A page or segment may be shared by the free blocks of several streams. These are joined without the usual
    // merge, which could take in a neighbour that is not safe.
    remove_free(block);
    while (is_safe(block->next)) {
      remove_free(block->next);
      absorb_next(block);
    }
    release_block(block);
  }
}

Block* Pool::run_start(Block* block, const Claim& claim) {
  while (block->previous != nullptr && claim.may_use(*block->previous)) {
    block = block->previous;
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
    if (Block* start = run_start(gap, claim); run_size(start, claim, /*across_gaps=*/true) >= claim.size) {
      return start;
    }
  }
  return nullptr;
}

Block* Pool::insert_segment(std::unique_ptr<Segment> segment, Block::State state, int owner) {
  free_set(owner);
  Block* block = new_block();
  *block = Block{};
  block->address = segment->address();
  block->size = segment->size();
  block->state = state;
  block->owner = owner;
  block->pool = this;
  block->segment = segment.get();
  segment->first = block;
  segments_.emplace(block->address, std::move(segment));
  return block;
}

// Turns the front of a run into one free block of the claimant's, taking no more from other streams than it needs.
bool Pool::claim_run(Block* start, const Claim& claim) {
  free_set(claim.owner);
  const uintptr_t end = start->address + claim.size;
  for (Block* block = start;; block = block->next) {
    const size_t needed = std::min(block->size, end - block->address);
    if (block->is_unmapped()) {
      block = map_front(block, needed, claim.owner);
      if (block == nullptr) {
        return false;
      }
    } else if (block->owner != claim.owner) {
      block = transfer(block, needed, claim.owner);
    }
    if (block->end() >= end) {
      return true;
    }
  }
}

// Returns the free block that the new pages became part of, or null if the device is out of memory.
Block* Pool::map_front(Block* gap, size_t size, int owner) {
  size = round_up(size, gap->segment->page_size());
  if (!gap->segment->map(gap->address, size)) {
    return nullptr;
  }
  ledger_.increase(&Usage::reserved_bytes, size);
  ++ledger_.stats().num_device_alloc;
  gaps_.erase(gap->address);
  if (gap->size > size) {
    Block* rest = split(gap, size);
    gaps_.emplace(rest->address, rest);
  }
  gap->state = Block::State::kFree;
  gap->owner = owner;
  gap->epoch = 0;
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

// Takes a free block that is in no set. What cannot be released goes back into one.
void Pool::release_block(Block* block) {
  Segment& segment = *block->segment;
  const size_t unit = segment.paged() ? segment.page_size() : segment.size();
  const uintptr_t begin = segment.address() + round_up(block->address - segment.address(), unit);
  const uintptr_t end = segment.address() + round_down(block->end() - segment.address(), unit);
  if (begin >= end) {
    merge_and_add_free(block);
    return;
  }
  ledger_.decrease(&Usage::reserved_bytes, end - begin);
  ++ledger_.stats().num_device_free;
  if (!segment.paged()) {
    ledger_.decrease(&Usage::segment, 1);
    remove_segment(block);
    return;
  }

  Block* front = begin > block->address ? std::exchange(block, split(block, begin - block->address)) : nullptr;
  Block* back = end < block->end() ? split(block, end - begin) : nullptr;
  segment.unmap(begin, end - begin);
  block->state = Block::State::kUnmapped;
  for (Block* rest : {front, back}) {
    if (rest != nullptr) {
      merge_and_add_free(rest);
    }
  }
  if (Block* gap = merge_and_add_gap(block); !gap->is_split()) {
    gaps_.erase(gap->address);
    remove_segment(gap);
  }
}

void Pool::remove_segment(Block* whole) {
  segments_.erase(whole->address);
  whole->next = std::exchange(spare_blocks_, whole);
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
