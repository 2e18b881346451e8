#include "memory/allocator.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "memory/invariant.h"
#include "runtime/bytes.h"
#include "runtime/error.h"

namespace keel::memory {
namespace {

// Small blocks have addresses of their own, so that long-lived ones do not pin the pages of large ones.
constexpr size_t kLargestSmallBlock = kMiB;
constexpr size_t kPageSize = 2 * kMiB;

// Without virtual memory, blocks of up to half this size share segments.
constexpr size_t kSharedSegment = 20 * kMiB;

// Less than this is not worth a wait.
constexpr size_t kLeastAwaitedBytes = 64 * kMiB;

// A stream that finishes nothing for this long may be waiting for the caller.
constexpr std::chrono::milliseconds kPatience{250};

// False if the stream stalled first.
bool wait_while_moving(const StreamOrder::Obstacle& obstacle) {
  using Clock = std::chrono::steady_clock;
  bool finished = false;
  uint64_t turns = obstacle.stream->turns();
  auto deadline = Clock::now() + kPatience;
  wait_until([&] {
    finished = obstacle.event->wait_briefly();
    if (obstacle.stream->turns() != turns) {
      turns = obstacle.stream->turns();
      deadline = Clock::now() + kPatience;
    }
    return finished || Clock::now() > deadline;
  });
  return finished;
}

}  // namespace

Allocator::Allocator(Device& device)
    : device_(device),
      small_(device, Ledger(stats_, stats_.small_pool)),
      large_(device, Ledger(stats_, stats_.large_pool)),
      order_(device) {}

Block* Allocator::allocate(size_t bytes, Stream& stream) {
  Lock lock(mutex_);
  if (bytes > device_.info().total_memory) [[unlikely]] {
    raise_out_of_memory(bytes);
  }
  const size_t size = round_up(bytes, kGranule);
  Pool& pool = size <= kLargestSmallBlock ? small_ : large_;
  poll();
  Block* block = pool.take(size, stream.id());
  if (block == nullptr) [[unlikely]] {
    block = allocate_slowly(lock, pool, size, stream.id());
  }
  block->requested = bytes;
  const Ledger ledger = pool.ledger();
  ledger.increase(&Usage::allocation, 1);
  ledger.increase(&Usage::allocated_bytes, size);
  ledger.increase(&Usage::active, 1);
  ledger.increase(&Usage::active_bytes, size);
  ledger.increase(&Usage::requested_bytes, bytes);
  return block;
}

void Allocator::free(Block* block) noexcept {
  const Lock lock(mutex_);
  const Ledger ledger = block->pool->ledger();
  ledger.decrease(&Usage::allocation, 1);
  ledger.decrease(&Usage::allocated_bytes, block->size);
  block->epoch = order_.epoch();
  if (block->uses.empty()) {
    recycle(block);
  } else {
    order_.defer(block);
  }
}

void Allocator::record_stream(Block* block, Stream& stream) {
  const Lock lock(mutex_);
  const bool is_owner = &stream.device() == &device_ && stream.id() == block->owner;
  if (!is_owner && std::ranges::find(block->uses, &stream) == block->uses.end()) {
    block->uses.push_back(&stream);
  }
}

void Allocator::empty_cache() {
  Lock lock(mutex_);
  if (stats_.all.reserved_bytes.current() > stats_.all.allocated_bytes.current()) {
    wait_for_all(lock);
    release_safe_memory();
  }
}

bool Allocator::contains(const void* address) const {
  const Lock lock(mutex_);
  const auto number = reinterpret_cast<uintptr_t>(address);
  return small_.contains(number) || large_.contains(number);
}

Stats Allocator::stats() const {
  const Lock lock(mutex_);
  return stats_;
}

void Allocator::reset_peak_stats() {
  const Lock lock(mutex_);
  stats_.reset_peaks();
}

void Allocator::reset_accumulated_stats() {
  const Lock lock(mutex_);
  stats_.reset_accumulated();
}

void Allocator::check_invariants() const {
  const Lock lock(mutex_);
  Usage small;
  Usage large;
  small_.check_invariants(small);
  large_.check_invariants(large);
  for (const auto counter : Usage::counters()) {
    invariant((small.*counter).current() == (stats_.small_pool.*counter).current() &&
                  (large.*counter).current() == (stats_.large_pool.*counter).current() &&
                  (small.*counter).current() + (large.*counter).current() == (stats_.all.*counter).current(),
              "statistics agree with the blocks");
  }
}

// Each step costs more than the one before.
Block* Allocator::allocate_slowly(Lock& lock, Pool& pool, size_t size, int owner) {
  Block* block = reuse(pool, size, owner);
  while (block == nullptr && too_much_awaits_events(pool, size, owner) && wait_for_progress(lock)) {
    block = reuse(pool, size, owner);
  }
  if (block == nullptr) {
    block = grow(pool, size, owner);
  }
  if (block == nullptr) {
    ++stats_.num_alloc_retries;
    wait_for_all(lock);
    block = reuse(pool, size, owner);
  }
  if (block == nullptr) {
    release_safe_memory();  // With the growth that follows, this moves free pages to where they are needed.
    block = grow(pool, size, owner);
  }
  if (block == nullptr) {
    raise_out_of_memory(size);
  }
  return block;
}

Block* Allocator::reuse(Pool& pool, size_t size, int owner) {
  poll();
  if (Block* block = pool.take(size, owner)) {
    return block;
  }
  if (pool.free_bytes_of_others(owner) == 0) {
    return nullptr;
  }
  order_.fence();
  return pool.adopt({.size = size, .owner = owner, .safe_epoch = order_.safe_epoch()}) ? pool.take(size, owner)
                                                                                       : nullptr;
}

Block* Allocator::grow(Pool& pool, size_t size, int owner) {
  bool grown = false;
  if (device_.driver().virtual_memory != nullptr) {
    const size_t page_size = std::lcm(kPageSize, device_.info().page_granularity);
    const Claim claim{.size = size, .owner = owner, .safe_epoch = order_.safe_epoch()};
    grown = pool.map_pages(claim, 2 * device_.info().total_memory, page_size);
  } else {
    const bool shares = &pool == &large_ && size <= kSharedSegment / 2;
    grown = (shares && pool.add_segment(kSharedSegment, owner)) || pool.add_segment(round_up(size, kPageSize), owner);
  }
  return grown ? pool.take(size, owner) : nullptr;
}

// A host that runs far ahead would otherwise grow the cache for memory that is about to come back.
bool Allocator::too_much_awaits_events(const Pool& pool, size_t size, int owner) const {
  const auto reserved = static_cast<size_t>(stats_.all.reserved_bytes.current());
  return order_.pending_bytes() + pool.free_bytes_of_others(owner) >
         std::max({kLeastAwaitedBytes, 2 * size, reserved / 8});
}

bool Allocator::wait_for_progress(Lock& lock) {
  const auto obstacle = order_.next_obstacle();
  if (!obstacle) {
    return false;
  }
  lock.unlock();
  const bool finished = wait_while_moving(*obstacle);
  lock.lock();
  if (!finished) {
    order_.mark_stalled(*obstacle->stream);
  }
  return true;
}

void Allocator::wait_for_all(Lock& lock) {
  ++stats_.num_sync_all_streams;
  order_.fence();
  const std::vector<Stream*> streams = order_.awaited_streams();
  lock.unlock();
  for (Stream* stream : streams) {
    stream->drain();
  }
  lock.lock();
  poll();
  order_.fence();
}

void Allocator::release_safe_memory() {
  small_.release(order_.safe_epoch());
  large_.release(order_.safe_epoch());
}

void Allocator::poll() {
  if (order_.backlog() != 0) [[unlikely]] {
    order_.poll(recycle);
  }
}

void Allocator::recycle(Block* block) noexcept {
  const Ledger ledger = block->pool->ledger();
  ledger.decrease(&Usage::active, 1);
  ledger.decrease(&Usage::active_bytes, block->size);
  ledger.decrease(&Usage::requested_bytes, block->requested);
  block->pool->give_back(block);
}

void Allocator::raise_out_of_memory(size_t size) {
  ++stats_.num_ooms;
  const int64_t allocated = stats_.all.allocated_bytes.current();
  throw OutOfMemory("Keel out of memory. Tried to allocate ", format_bytes(size), ". Device ", device_.index(),
                    " has a total capacity of ", format_bytes(device_.info().total_memory), " of which ",
                    format_bytes(device_.free_memory()), " is free. ", format_bytes(allocated), " is allocated, and ",
                    format_bytes(stats_.all.reserved_bytes.current() - allocated), " is reserved but unallocated.");
}

}  // namespace keel::memory
