#pragma once

#include <array>
#include <bit>

#include "memory/block.h"

namespace keel::memory {

// Blocks ordered by (size, address). It allocates nothing: the links are in the blocks.
//
// Sizes map to bins, 64 for each power of two, and bitmaps find the next bin in use. Each bin is a treap, which
// seldom holds more than a block or two, so the usual cost is constant and the worst logarithmic.
class FreeSet {
 public:
  void insert(Block* block) {
    const size_t bin = bin_of(block->size);
    block->bin = static_cast<uint16_t>(bin);
    block->left = block->right = nullptr;
    bytes_ += block->size;
    if (bins_[bin] != nullptr) {
      insert_into(bins_[bin], block);
      return;
    }
    bins_[bin] = block;
    used_bins_[bin / kRow] |= bit(bin % kRow);
    used_rows_ |= bit(bin / kRow);
  }

  void erase(Block* block) {
    const size_t bin = block->bin;
    bytes_ -= block->size;
    if (bins_[bin] != block || block->left != block->right) {
      erase_from(bins_[bin], block);
      return;
    }
    bins_[bin] = nullptr;
    used_bins_[bin / kRow] &= ~bit(bin % kRow);
    if (used_bins_[bin / kRow] == 0) {
      used_rows_ &= ~bit(bin / kRow);
    }
  }

  // Returns the first block that is not below (size, address), or null.
  Block* lower_bound(size_t size, uintptr_t address = 0) const {
    const size_t bin = bin_of(size);
    Block* best = nullptr;
    for (Block* node = bins_[bin]; node != nullptr;) {
      if (is_below(node, size, address)) {
        node = node->right;
      } else {
        best = node;
        node = node->left;
      }
    }
    return best != nullptr ? best : first_above(bin);
  }

  Block* first() const { return lower_bound(0); }
  Block* after(const Block* block) const {
    const bool is_last = bins_[block->bin] == block && block->right == nullptr;
    return is_last ? first_above(block->bin) : lower_bound(block->size, block->address + 1);
  }

  size_t bytes() const { return bytes_; }

  // Returns the number of blocks.
  size_t check_invariants() const;

 private:
  static constexpr size_t kRow = 64;
  static constexpr size_t kRows = 50;  // These are enough for any 64-bit size.

  static constexpr uint64_t bit(size_t index) { return uint64_t{1} << index; }

  static size_t bin_of(size_t size) {
    const size_t granules = size / kGranule;
    const size_t shift = std::bit_width(granules | kRow) - std::bit_width(kRow);
    return (shift * kRow) + (granules >> shift);
  }

  static bool is_below(const Block* block, size_t size, uintptr_t address) {
    return block->size < size || (block->size == size && block->address < address);
  }

  Block* first_above(size_t bin) const {
    size_t row = bin / kRow;
    uint64_t bins = used_bins_[row] & (~uint64_t{1} << (bin % kRow));
    if (bins == 0) {
      const uint64_t rows = used_rows_ & (~uint64_t{1} << row);
      if (rows == 0) {
        return nullptr;
      }
      row = std::countr_zero(rows);
      bins = used_bins_[row];
    }
    Block* node = bins_[(row * kRow) + std::countr_zero(bins)];
    while (node->left != nullptr) {
      node = node->left;
    }
    return node;
  }

  static void insert_into(Block*& root, Block* block);
  static void erase_from(Block*& root, Block* block);

  size_t bytes_ = 0;
  uint64_t used_rows_ = 0;
  std::array<uint64_t, kRows> used_bins_{};
  std::array<Block*, kRows * kRow> bins_{};
};

}  // namespace keel::memory
