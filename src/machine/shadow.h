#pragma once

#include <mutex>
#include <utility>

#include "machine/launch.h"
#include "runtime/mutex.h"

namespace keel::machine {

// What one launch has done to an allocation. A cell is as wide as the narrowest access, and a page's 64 cells are the
// bits of a word, so that a row of a tile is a few operations. Only the chunks that are touched exist.
class Shadow {
 public:
  // One program's access to some cells of a page.
  struct Touch {
    uint64_t cells;
    uint32_t program;
    uint32_t time;
    uint32_t next;  // It is the number of the page's next touch, counted from 1.
    uint32_t instruction : 31;
    uint32_t is_repeat : 1;  // It wrote the value that was there.
  };

  struct Page {
    uint64_t read = 0;
    uint64_t written = 0;
    uint64_t spoiled = 0;  // The last write was a copy of unwritten bytes.
    uint32_t first = 0;
  };

  struct Chunk {
    // Calls visit(touch) for each of a page's touches, and drops those that it leaves with no cells.
    template <class Visit>
    void sweep(Page& page, const Visit& visit) {
      for (uint32_t* link = &page.first; *link != 0;) {
        Touch& touch = touches[*link - 1];
        visit(touch);
        if (touch.cells == 0) {
          touch.next = std::exchange(spare, std::exchange(*link, touch.next));
        } else {
          link = &touch.next;
        }
      }
    }

    void add(Page& page, Touch touch);

    Mutex mutex;
    std::vector<Page> pages;
    std::vector<Touch> touches;
    uint32_t spare = 0;
  };

  Shadow(Range range, int cell_bytes);
  Shadow(const Shadow&) = delete;
  Shadow& operator=(const Shadow&) = delete;
  ~Shadow();

  uintptr_t address_of(size_t cell) const { return begin_ + (cell << cell_bits_); }
  size_t cell_bytes() const { return two_to(cell_bits_); }

  // Calls visit(chunk, page, cells, first cell of the page) for the bytes, and then finish(address, bytes) for those in
  // each chunk. The chunk is locked throughout.
  template <class Visit, class Finish>
  void for_each_page(uintptr_t address, size_t bytes, const Visit& visit, const Finish& finish) {
    const size_t end = ((address + bytes - 1 - begin_) >> cell_bits_) + 1;
    for (size_t cell = (address - begin_) >> cell_bits_; cell < end;) {
      Chunk& chunk = chunk_at(cell / kChunkCells);
      const size_t stop = std::min(end, (cell | (kChunkCells - 1)) + 1);
      const uintptr_t from = std::max(address, address_of(cell));
      const std::scoped_lock lock(chunk.mutex);
      for (size_t count = 0; cell < stop; cell += count) {
        count = std::min(stop - cell, kPageCells - (cell % kPageCells));
        visit(chunk, chunk.pages[cell % kChunkCells / kPageCells],
              UINT64_MAX >> (kPageCells - count) << (cell % kPageCells), cell - (cell % kPageCells));
      }
      finish(from, std::min(address + bytes, address_of(stop)) - from);
    }
  }

  // Returns the cells of one kind. Runs of one length at one distance make one footprint. It stops past `most`.
  std::vector<Footprint> footprints(uint64_t Page::* kind, size_t most) const;

 private:
  static constexpr size_t kPageCells = 64;
  static constexpr size_t kChunkCells = 512 * kPageCells;

  Chunk& chunk_at(size_t index) {
    Chunk* chunk = chunks_[index].load(std::memory_order_acquire);
    return chunk != nullptr ? *chunk : make_chunk(index);
  }

  Chunk& make_chunk(size_t index);

  const unsigned cell_bits_;
  const uintptr_t begin_;
  const size_t cells_;
  std::vector<std::atomic<Chunk*>> chunks_;
};

}  // namespace keel::machine
