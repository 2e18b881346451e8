#include "memory/free_set.h"

#include "memory/invariant.h"

namespace keel::memory {
namespace {

// A treap needs priorities that are unrelated to its keys, and the address of the block's record is.
uint64_t priority(const Block* block) { return reinterpret_cast<uintptr_t>(block) * 0x9E3779B97F4A7C15; }

}  // namespace

void FreeSet::insert_into(Block*& root, Block* block) {
  Block** link = &root;
  while (*link != nullptr && priority(*link) > priority(block)) {
    link = is_below(*link, block->size, block->address) ? &(*link)->right : &(*link)->left;
  }
  // The block takes this place, and what hung here is split between its two sides.
  Block* rest = *link;
  *link = block;
  Block** below = &block->left;
  Block** above = &block->right;
  while (rest != nullptr) {
    if (is_below(rest, block->size, block->address)) {
      *below = rest;
      below = &rest->right;
      rest = rest->right;
    } else {
      *above = rest;
      above = &rest->left;
      rest = rest->left;
    }
  }
  *below = *above = nullptr;
}

void FreeSet::erase_from(Block*& root, Block* block) {
  Block** link = &root;
  while (*link != block) {
    link = is_below(*link, block->size, block->address) ? &(*link)->right : &(*link)->left;
  }
  Block* below = block->left;
  Block* above = block->right;
  while (below != nullptr && above != nullptr) {
    if (priority(below) > priority(above)) {
      *link = below;
      link = &below->right;
      below = below->right;
    } else {
      *link = above;
      link = &above->left;
      above = above->left;
    }
  }
  *link = below != nullptr ? below : above;
}

size_t FreeSet::check_invariants() const {
  size_t count = 0;
  std::vector<const Block*> nodes;
  for (size_t row = 0; row < kRows; ++row) {
    invariant(((used_rows_ & bit(row)) != 0) == (used_bins_[row] != 0), "a row is marked exactly if a bin of it is");
    for (uint64_t bins = used_bins_[row]; bins != 0; bins &= bins - 1) {
      nodes.push_back(bins_[(row * kRow) + std::countr_zero(bins)]);
      invariant(nodes.back() != nullptr, "a marked bin holds a block");
    }
  }
  for (; !nodes.empty(); ++count) {
    const Block* node = nodes.back();
    nodes.pop_back();
    invariant(lower_bound(node->size, node->address) == node, "a search finds every block");
    for (const Block* child : {node->left, node->right}) {
      if (child != nullptr) {
        invariant(priority(child) <= priority(node), "priorities fall towards the leaves");
        nodes.push_back(child);
      }
    }
  }
  return count;
}

}  // namespace keel::memory
