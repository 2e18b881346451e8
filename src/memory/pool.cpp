// The part of a pool that every allocation and free goes through.

#include "memory/pool.h"

#include <utility>

namespace keel::memory {
namespace {

// Only in a plain segment does a live neighbour keep a free block from going back to the driver.
bool is_inactive_split(const Block* block) { return !block->paged && block->is_split(); }

bool borders_gap(const Block* block) { return block->next != nullptr && block->next->is_unmapped(); }

// Taking the block in front of unmapped space would make later requests map more, so holes are filled first.
Block* fit_compactly(const FreeSet& free, size_t size) {
  Block* block = free.lower_bound(size);
  if (block != nullptr && borders_gap(block)) {
    if (Block* next = free.after(block); next != nullptr && !borders_gap(next)) {
      return next;
    }
  }
  return block;
}

// The vendors fill holes first by counting the unmapped space after a block as part of it.
Block* fit_as_vendors_do(const FreeSet& free, size_t size, const Placement& placement) {
  const auto reach = [](const Block* block) { return block->size + (borders_gap(block) ? block->next->size : 0); };
  Block* block = free.lower_bound(size);
  while (block != nullptr && block->segment->paged()) {
    Block* next = free.after(block);
    if (placement.page_size != 0 && (next == nullptr || reach(next) >= reach(block))) {
      break;
    }
    block = next;  // With expandable segments switched off, their blocks are passed over.
  }
  if (block == nullptr || block->size < placement.max_split) {
    return block;
  }
  return size >= placement.max_split && block->size < size + placement.max_rounding ? block : nullptr;
}

}  // namespace

// It is flattened, since this and give_back() are the whole cost of most allocations.
[[gnu::flatten]] Block* Pool::take_compactly(size_t size, int owner) {
  const FreeSet* free = free_[owner].get();
  Block* block = free != nullptr ? fit_compactly(*free, size) : nullptr;
  if (block != nullptr) {
    remove_free(block);
    make_live(block, size, /*splits=*/block->size != size);
  }
  return block;
}

Block* Pool::take(size_t size, int owner, const Placement& placement) {
  const FreeSet* free = free_[owner].get();
  if (free == nullptr) {
    return nullptr;
  }
  Block* block = placement.exact ? fit_as_vendors_do(*free, size, placement) : fit_compactly(*free, size);
  return block != nullptr ? carve(block, size, placement) : nullptr;
}

[[gnu::flatten]] Block* Pool::give_back(Block* block) noexcept {
  block->state = Block::State::kFree;
  return merge_and_add_free(block);
}

// Makes a live block of the front of a free one.
Block* Pool::carve(Block* block, size_t size, const Placement& placement) {
  remove_free(block);
  if (placement.alignment != 0) [[unlikely]] {
    block = align(block, size, placement.alignment);
  }
  make_live(block, size, block->size - size >= placement.least_rest && size < placement.split_below && splits_);
  return block;
}

void Pool::make_live(Block* block, size_t size, bool splits) {
  if (splits) {
    add_free(split(block, size));
  }
  block->state = Block::State::kLive;
}

Block* Pool::align(Block* block, size_t size, size_t alignment) {
  const size_t front = round_up(block->address, alignment) - block->address;
  if (size >= 2 * kMiB && front != 0 && front + size <= block->size && splits_) {
    add_free(std::exchange(block, split(block, front)));
  }
  return block;
}

Block* Pool::new_block() {
  return spare_blocks_ != nullptr ? std::exchange(spare_blocks_, spare_blocks_->next) : make_block();
}

[[gnu::noinline]] Block* Pool::make_block() {
  Block& block = blocks_.emplace_back();
  block.pool = this;
  return &block;
}

// Cuts the block down to `size`, and returns the rest.
Block* Pool::split(Block* block, size_t size) {
  Block* rest = new_block();
  rest->address = block->address + size;
  rest->size = block->size - size;
  rest->state = block->state;
  rest->paged = block->paged;
  rest->owner = block->owner;
  rest->epoch = block->epoch;
  rest->segment = block->segment;
  rest->previous = block;
  rest->next = block->next;
  if (rest->next != nullptr) {
    rest->next->previous = rest;
  }
  block->next = rest;
  block->size = size;
  return rest;
}

void Pool::absorb_next(Block* block) noexcept {
  Block* next = block->next;
  block->size += next->size;
  block->epoch = std::max(block->epoch, next->epoch);
  block->next = next->next;
  if (block->next != nullptr) {
    block->next->previous = block;
  }
  next->next = std::exchange(spare_blocks_, next);
}

FreeSet& Pool::free_set(int owner) {
  auto& set = free_[owner];
  if (!set) [[unlikely]] {
    set = std::make_unique<FreeSet>();
    used_sets_.push_back(set.get());
  }
  return *set;
}

void Pool::add_free(Block* block) noexcept {
  free_[block->owner]->insert(block);
  if (is_inactive_split(block)) [[unlikely]] {
    ledger_.note_split(*block);
  }
}

void Pool::remove_free(Block* block) noexcept {
  free_[block->owner]->erase(block);
  if (is_inactive_split(block)) [[unlikely]] {
    ledger_.note_unsplit(*block);
  }
}

Block* Pool::merge_and_add_free(Block* block) noexcept {
  const auto merges = [owner = block->owner](const Block* other) {
    return other != nullptr && other->is_free() && other->owner == owner;
  };
  if (merges(block->next)) {
    remove_free(block->next);
    absorb_next(block);
  }
  if (merges(block->previous)) {
    block = block->previous;
    remove_free(block);
    absorb_next(block);
  }
  add_free(block);
  return block;
}

}  // namespace keel::memory
