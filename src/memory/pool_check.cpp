#include "memory/invariant.h"
#include "memory/pool.h"

namespace keel::memory {
namespace {

void count(const Block& block, Usage& found) {
  if (block.state == Block::State::kLive) {
    found.allocation.increase(1);
    found.allocated_bytes.increase(block.size);
  }
  if (block.state == Block::State::kLive || block.state == Block::State::kPending) {
    found.active.increase(1);
    found.active_bytes.increase(block.size);
    found.requested_bytes.increase(block.requested);
  }
  if (block.is_free() && block.is_split() && !block.segment->paged()) {
    found.inactive_split.increase(1);
    found.inactive_split_bytes.increase(block.size);
  }
}

void check_block(const Block& block, const Segment& segment) {
  const Block* next = block.next;
  invariant(
      block.segment == &segment && block.paged == segment.paged() && block.size != 0 && block.size % kGranule == 0,
      "a block is whole granules");
  invariant(block.end() == (next != nullptr ? next->address : segment.address() + segment.size()),
            "blocks cover their segment");
  invariant(next == nullptr || next->previous == &block, "neighbours link to each other");
  invariant(segment.is_mapped(block.address) != block.is_unmapped() &&
                segment.is_mapped(block.end() - 1) != block.is_unmapped(),
            "a block's state agrees with the page map");
  invariant((block.state == Block::State::kPending) == (block.pending_events > 0), "only pending blocks have events");
  invariant(block.state == Block::State::kLive || block.uses.empty(), "only live blocks have recorded uses");
  if (next != nullptr && next->state == block.state) {
    invariant(!block.is_unmapped() && (!block.is_free() || next->owner != block.owner), "like neighbours are merged");
  }
}

}  // namespace

void Pool::check_invariants(Usage& found) const {
  size_t free_blocks = 0;
  size_t gaps = 0;
  size_t bytes = 0;
  for (const auto& [address, segment] : segments_) {
    invariant(segment->first->address == address && segment->first->previous == nullptr, "a segment knows its front");
    size_t mapped = 0;
    for (const Block* block = segment->first; block != nullptr; block = block->next) {
      check_block(*block, *segment);
      count(*block, found);
      if (block->is_unmapped()) {
        invariant(gaps_.contains(block->address) && gaps_.at(block->address) == block, "every gap is listed");
        ++gaps;
        continue;
      }
      mapped += block->size;
      if (block->is_free()) {
        invariant(free_[block->owner]->lower_bound(block->size, block->address) == block,
                  "a free block is in its owner's set");
        bytes += block->size;
        ++free_blocks;
      }
    }
    invariant(mapped == segment->held_bytes(), "blocks account for every page");
    found.reserved_bytes.increase(mapped);
    found.segment.increase(segment->paged() ? 0 : 1);
  }
  for (const auto& free : free_) {
    free_blocks -= free ? free->check_invariants() : 0;
  }
  invariant(free_blocks == 0 && gaps == gaps_.size(), "the sets hold nothing else");
  invariant(bytes == free_bytes(), "free bytes add up");
}

}  // namespace keel::memory
