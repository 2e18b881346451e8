#include "machine/shadow.h"

#include "runtime/bytes.h"

namespace keel::machine {
namespace {

// It is given runs in order.
class FootprintMaker {
 public:
  void add(uintptr_t begin, size_t bytes) {
    if (begin != open_.end) {
      close_run();
      open_.begin = begin;
    }
    open_.end = begin + bytes;
  }

  size_t count() const { return footprints_.size(); }

  std::vector<Footprint> finish() && {
    close_run();
    close_rows();
    return std::move(footprints_);
  }

 private:
  void close_run() {
    const auto width = static_cast<int64_t>(open_.end - open_.begin);
    const auto distance = static_cast<int64_t>(open_.begin - first_);
    if (rows_ > 0 && width == width_ && (rows_ == 1 || distance == rows_ * stride_)) {
      stride_ = distance / rows_++;
    } else if (width != 0) {
      close_rows();
      first_ = open_.begin;
      width_ = width;
      rows_ = 1;
    }
  }

  void close_rows() {
    if (rows_ > 0) {
      footprints_.emplace_back(std::bit_cast<const void*>(first_), 1, std::array{rows_, width_},
                               std::array<int64_t, 2>{stride_, 1});
    }
  }

  Range open_;
  uintptr_t first_ = 0;
  int64_t width_ = 0;
  int64_t stride_ = 0;
  int64_t rows_ = 0;
  std::vector<Footprint> footprints_;
};

}  // namespace

void Shadow::Chunk::add(Page& page, Touch touch) {
  if (Touch* last = page.first != 0 ? &touches[page.first - 1] : nullptr;
      last != nullptr && last->program == touch.program && last->instruction == touch.instruction &&
      last->time == touch.time && last->is_repeat == touch.is_repeat) {
    last->cells |= touch.cells;
    return;
  }
  touch.next = page.first;
  if (spare != 0) {
    page.first = std::exchange(spare, touches[spare - 1].next);
    touches[page.first - 1] = touch;
  } else {
    touches.reserve(pages.size());
    touches.push_back(touch);
    page.first = touches.size();
  }
}

Shadow::Shadow(Range range, int cell_bytes)
    : cell_bits_(std::countr_zero(0U + cell_bytes)),
      begin_(round_down(range.begin, cell_bytes)),
      cells_(round_up(range.end - begin_, cell_bytes) / cell_bytes),
      chunks_(round_up(cells_, kChunkCells) / kChunkCells) {}

Shadow::~Shadow() {
  for (const std::atomic<Chunk*>& chunk : chunks_) {
    delete chunk.load(std::memory_order_relaxed);
  }
}

Shadow::Chunk& Shadow::make_chunk(size_t index) {
  auto made = std::make_unique<Chunk>();
  made->pages.resize(round_up(std::min(kChunkCells, cells_ - (index * kChunkCells)), kPageCells) / kPageCells);
  Chunk* existing = nullptr;
  return chunks_[index].compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

std::vector<Footprint> Shadow::footprints(uint64_t Page::* kind, size_t most) const {
  FootprintMaker maker;
  for (size_t index = 0; index < chunks_.size() && maker.count() <= most; ++index) {
    const Chunk* chunk = chunks_[index].load(std::memory_order_relaxed);
    for (size_t page = 0; chunk != nullptr && page < chunk->pages.size(); ++page) {
      for (uint64_t cells = chunk->pages[page].*kind; cells != 0; cells &= cells + (cells & (0 - cells))) {
        const unsigned first = std::countr_zero(cells);
        maker.add(address_of((index * kChunkCells) + (page * kPageCells) + first),
                  std::countr_one(cells >> first) * cell_bytes());
      }
    }
  }
  return std::move(maker).finish();
}

}  // namespace keel::machine
