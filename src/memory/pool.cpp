// The part of a pool that every allocation and free goes through.

#include "memory/pool.h"

#include <numeric>
#include <utility>

namespace keel::memory {
namespace {

// Only in a plain segment does a live neighbour keep a free block from going back to the driver.
bool is_inactive_split(const Block* block) { return !block->segment->paged() && block->is_split(); }

// Taking the block in front of unmapped space would make later requests map more, so holes are filled first.
bool borders_gap(const Block* block) { return block->next != nullptr && block->next->is_unmapped(); }

}  // namespace

Block* Pool::take(size_t size, int owner) {
  const FreeSet& free = free_set(owner);
  Block* block = free.lower_bound(size);
  if (block == nullptr) {
    return nullptr;
  }
  if (borders_gap(block)) {
    if (Block* next = free.after(block); next != nullptr && !borders_gap(next)) {
      block = next;
    }
  }
  remove_free(block);
  block->state = Block::State::kLive;
  if (block->size > size) {
    Block* rest = split(block, size);
    rest->state = Block::State::kFree;
    add_free(rest);
  }
  return block;
}

void Pool::give_back(Block* block) noexcept {
  block->state = Block::State::kFree;
  merge_and_add_free(block);
}

size_t Pool::free_bytes_of_others(int owner) const {
  return std::reduce(free_bytes_.begin(), free_bytes_.end()) - free_bytes_[owner];
}

bool Pool::contains(uintptr_t address) const {
  const auto above = segments_.upper_bound(address);
  if (above == segments_.begin()) {
    return false;
  }
  const Segment& segment = *std::prev(above)->second;
  return address < segment.address() + segment.size() && segment.is_mapped(address);
}

Block* Pool::new_block() {
  return spare_blocks_ != nullptr ? std::exchange(spare_blocks_, spare_blocks_->next) : &blocks_.emplace_back();
}

// Cuts the block down to `size`, and returns the rest.
Block* Pool::split(Block* block, size_t size) {
  Block* rest = new_block();
  rest->address = block->address + size;
  rest->size = block->size - size;
  rest->state = block->state;
  rest->owner = block->owner;
  rest->epoch = block->epoch;
  rest->pool = this;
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
  }
  return *set;
}

void Pool::add_free(Block* block) noexcept {
  free_[block->owner]->insert(block);
  free_bytes_[block->owner] += block->size;
  if (is_inactive_split(block)) {
    ledger_.increase(&Usage::inactive_split, 1);
    ledger_.increase(&Usage::inactive_split_bytes, block->size);
  }
}

void Pool::remove_free(Block* block) noexcept {
  free_[block->owner]->erase(block);
  free_bytes_[block->owner] -= block->size;
  if (is_inactive_split(block)) {
    ledger_.decrease(&Usage::inactive_split, 1);
    ledger_.decrease(&Usage::inactive_split_bytes, block->size);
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
