#include "memory/pinned_heap.h"

#include <chrono>
#include <utility>

#include "memory/invariant.h"
#include "runtime/error.h"

namespace keel::memory {
namespace {

constexpr size_t kRangeSize = 72 * kGiB;

// Compact keeps this much idle, or as much as is in use if that is more.
constexpr size_t kIdleCap = kGiB;

constexpr size_t kLeastMargin = 4 * kMiB;

constexpr Release kEverything{.safe_epoch = UINT64_MAX};

}  // namespace

PinnedHeap::PinnedHeap(Device& device, Policy policy)
    : compact_(policy == Policy::kCompact),
      pad_(compact_ ? 0 : 32),
      placement_{.exact = !compact_,
                 .page_size = round_up(compact_ ? 2 * kMiB : 20 * kMiB, device.info().page_granularity),
                 .range_size = kRangeSize},
      pool_(device, Source::Kind::kPinned, Ledger(stats_, history_, /*small=*/false, 0)),
      order_(device) {}

// Runs a step that may map or unmap, and times it if it did.
template <class Step>
auto PinnedHeap::counting_pages(Timer& timer, Step step) {
  const auto start = std::chrono::steady_clock::now();
  const auto result = step();
  const int64_t change =
      (stats_.all.reserved_bytes.current() / static_cast<int64_t>(placement_.page_size)) - pages_.current();
  if (change != 0) {
    change > 0 ? pages_.increase(change) : pages_.decrease(-change);
    timer.add(std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - start).count());
  }
  return result;
}

Block* PinnedHeap::allocate(size_t bytes) {
  const size_t size = round_up(std::min(bytes, kAbsurdSize) + pad_, kGranule);
  const std::scoped_lock lock(mutex_);
  poll();
  Block* block = pool_.take(size, 0, placement_);
  if (block == nullptr) {
    make_room(size);
    block = grow(size);
  }
  if (block == nullptr) {
    poll();
    counting_pages(unmap_time_, [this] { return pool_.release(kEverything); });
    block = grow(size);
  }
  if (block == nullptr) {
    throw OutOfMemory("Keel is out of pinned host memory. Tried to allocate ", format_bytes(bytes), " with ",
                      format_bytes(stats_.all.active_bytes.current()), " live and ",
                      format_bytes(stats_.all.reserved_bytes.current()), " mapped. Free pinned tensors, synchronise, ",
                      "and call torch.keel.host_empty_cache().");
  }
  block->requested = bytes;
  pool_.ledger().note_allocated(*block);
  live_.emplace(block->address, block);
  most_live_ = std::max<size_t>(most_live_, stats_.all.active_bytes.current());
  return block;
}

void PinnedHeap::free(Block* block) noexcept {
  const std::scoped_lock lock(mutex_);
  live_.erase(block->address);
  pool_.ledger().note_freed(*block);
  if (block->uses.empty()) {
    recycle(block);
  } else {
    order_.defer(block);
  }
}

bool PinnedHeap::record_stream(const void* address, Stream& stream) {
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(reinterpret_cast<uintptr_t>(address));
  if (found != live_.end()) {
    found->second->add_use(stream);
  }
  return found != live_.end();
}

bool PinnedHeap::contains(const void* address) const {
  const std::scoped_lock lock(mutex_);
  return pool_.contains(reinterpret_cast<uintptr_t>(address));
}

void PinnedHeap::empty_cache() {
  const std::scoped_lock lock(mutex_);
  poll();
  counting_pages(unmap_time_, [this] { return pool_.release(kEverything); });
  most_live_ = 0;
}

PinnedStats PinnedHeap::stats() const {
  const std::scoped_lock lock(mutex_);
  return {.live_blocks = stats_.all.active,
          .live_bytes = stats_.all.active_bytes,
          .pages = pages_,
          .owned_bytes = stats_.all.reserved_bytes,
          .map_time = map_time_,
          .unmap_time = unmap_time_};
}

void PinnedHeap::reset_peak_stats() {
  const std::scoped_lock lock(mutex_);
  stats_.reset_peaks();
  pages_.reset_peak();
  map_time_.min = map_time_.max = unmap_time_.min = unmap_time_.max = 0;
}

void PinnedHeap::reset_accumulated_stats() {
  const std::scoped_lock lock(mutex_);
  stats_.reset_accumulated();
  pages_.reset_accumulated();
  map_time_.total = map_time_.count = unmap_time_.total = unmap_time_.count = 0;
}

void PinnedHeap::check_invariants() const {
  const std::scoped_lock lock(mutex_);
  Usage found;
  pool_.check_invariants(found);
  for (const auto counter : Usage::counters()) {
    invariant((found.*counter).current() == (stats_.all.*counter).current(), "statistics agree with the blocks");
  }
  invariant(std::cmp_equal(live_.size(), found.allocation.current()), "every live block can be found by address");
}

void PinnedHeap::poll() {
  if (order_.backlog() != 0) {
    order_.poll([this](Block* block) { recycle(block); });
  }
}

void PinnedHeap::recycle(Block* block) noexcept {
  pool_.ledger().note_reusable(*block);
  Block* merged = pool_.give_back(block);
  const auto live = static_cast<size_t>(stats_.all.active_bytes.current());
  if (compact_ && stats_.all.reserved_bytes.current() - live > std::max(kIdleCap, live)) {
    counting_pages(unmap_time_, [&] { return pool_.release(merged); });
  }
}

// Batches of varying sizes leave holes that the next does not fit. Past a margin, their pages move and none are added.
void PinnedHeap::make_room(size_t size) {
  const size_t needed = std::max<size_t>(most_live_, stats_.all.active_bytes.current() + size);
  const size_t allowed = needed + std::max(needed / 8, kLeastMargin);
  const size_t grown = stats_.all.reserved_bytes.current() + size;
  if (compact_ && grown > allowed) {
    counting_pages(unmap_time_, [&] { return pool_.release({.safe_epoch = UINT64_MAX, .enough = grown - allowed}); });
  }
}

Block* PinnedHeap::grow(size_t size) {
  return counting_pages(map_time_, [&] { return pool_.grow({.placement = placement_, .size = size, .owner = 0}); });
}

}  // namespace keel::memory
