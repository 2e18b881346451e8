// How a pool gives memory back to the driver.

#include <utility>

#include "memory/pool.h"

namespace keel::memory {

size_t Pool::release(const Release& release) {
  const auto is_safe = [&](const Block* block) {
    return block != nullptr && block->is_free() && block->epoch <= release.safe_epoch;
  };
  std::vector<Block*> runs = free_blocks();
  std::erase_if(runs, [&](const Block* block) { return !is_safe(block) || is_safe(block->previous); });

  size_t released = 0;
  for (auto run = runs.begin(); run != runs.end() && released < release.enough; ++run) {
    // A page or segment may be shared by the free blocks of several streams. These are joined without the usual
    // merge, which could take in a neighbour that is not safe.
    Block* block = *run;
    remove_free(block);
    while (is_safe(block->next)) {
      remove_free(block->next);
      absorb_next(block);
    }
    released += release_detached(block, release.keep_pages);
  }
  if (!release.keep_pages) {
    source_.drop_spare_pages();
  }
  return released;
}

size_t Pool::release(Block* free_block) {
  remove_free(free_block);
  return release_detached(free_block, /*keep_pages=*/false);
}

// Takes a free block that is in no set. What is not a whole page or segment goes back into one.
size_t Pool::release_detached(Block* block, bool keep_pages) {
  Segment& segment = *block->segment;
  const size_t unit = segment.paged() ? segment.page_size() : segment.size();
  const uintptr_t begin = segment.address() + round_up(block->address - segment.address(), unit);
  const uintptr_t end = segment.address() + round_down(block->end() - segment.address(), unit);
  if (begin >= end) {
    merge_and_add_free(block);
    return 0;
  }
  if (!segment.paged()) {
    ledger_.note_released(*block, /*paged=*/false);
    remove_segment(block);
    return end - begin;
  }

  Block* front = begin > block->address ? std::exchange(block, split(block, begin - block->address)) : nullptr;
  Block* back = end < block->end() ? split(block, end - begin) : nullptr;
  segment.unmap(begin, end - begin, keep_pages);
  ledger_.note_released(*block, /*paged=*/true);
  block->state = Block::State::kUnmapped;
  for (Block* rest : {front, back}) {
    if (rest != nullptr) {
      merge_and_add_free(rest);
    }
  }
  if (const Block* gap = merge_and_add_gap(block); !gap->is_split()) {
    gaps_.erase(gap->address);
    remove_segment(segment.first);
  }
  return end - begin;
}

void Pool::remove_segment(Block* whole) {
  segments_.erase(whole->address);
  whole->next = std::exchange(spare_blocks_, whole);
}

}  // namespace keel::memory
