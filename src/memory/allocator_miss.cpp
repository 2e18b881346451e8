// What an allocation tries when its stream has no free block that fits. Each step costs more than the one before.

#include <algorithm>
#include <chrono>

#include "memory/allocator.h"
#include "runtime/error.h"
#include "runtime/process.h"
#include "runtime/words.h"

namespace keel::memory {
namespace {

// Fewer bytes than this are not worth a wait.
constexpr size_t kLeastAwaitedBytes = 64 * kMiB;

// A stream that finishes nothing for this long may be waiting for the caller.
constexpr std::chrono::milliseconds kPatience{250};

// Returns false if the stream stalled first.
bool wait_while_moving(const StreamOrder::PendingUse& obstacle) {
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

// No allocator can use the last 1%, nor on a small device the last segment's worth.
bool is_all_but_full(size_t allowed, size_t needed) {
  return needed + std::max(allowed / 100, std::min(20 * kMiB, allowed / 10)) > allowed;
}

bool is_whole_segment(const Block* block) { return !block->segment->paged() && !block->is_split(); }

}  // namespace

Block* Allocator::resolve(Miss& miss) {
  if (!miss.polled) {
    poll();
    miss.pool.count_search();
    if (Block* block = miss.pool.take(miss.size, miss.owner, placement_of(miss.pool))) {
      return block;
    }
  }
  // Another thread may drop the last use of a private pool while this one waits without the lock.
  struct Hold {
    int& uses;
    explicit Hold(int& uses) : uses(++uses) {}
    ~Hold() { --uses; }
  };
  const Hold hold(pools_of(miss.pool.ledger().id()).uses);
  return config_.policy == Policy::kCompact ? resolve_compactly(miss) : resolve_as_vendors_do(miss);
}

Block* Allocator::resolve_compactly(Miss& miss) {
  if (miss.size > limit()) {
    raise_out_of_memory(miss, miss.size);
  }
  Block* block = reuse(miss);
  while (block == nullptr && too_much_awaits_events(miss) && wait_for_progress(miss)) {
    block = reuse(miss);
  }
  block = block != nullptr ? block : grow(miss);
  if (block != nullptr) {
    return block;
  }
  if (config_.throw_on_oom) {
    ++stats_.num_oom_rejections;
    raise_out_of_memory(miss, miss.size);
  }
  if (Block* borrowed = borrow(miss)) {
    return borrowed;
  }
  ++stats_.num_alloc_retries;
  wait_for_all(miss.lock);
  history_.context = miss.context;
  block = reuse(miss);
  // Releasing and then growing moves free pages to where they are needed: first as few as may do, then all.
  for (const size_t enough : {miss.size, kNoLimit}) {
    if (block == nullptr) {
      release_cache({.safe_epoch = order_.safe_epoch(), .enough = enough});
      block = grow(miss);
    }
  }
  if (block == nullptr) {
    raise_out_of_memory(miss, miss.size);
  }
  return block;
}

Block* Allocator::resolve_as_vendors_do(Miss& miss) {
  collect_garbage(miss);
  const size_t segment_size = placement_of(miss.pool).segment_size(miss.size);
  // Ascend tests its cap first, so there the option does nothing if it started with a fraction.
  if (config_.throw_on_oom && reserved() + segment_size > limit() &&
      (config_.policy == Policy::kCuda || !started_with_fraction_)) {
    ++stats_.num_oom_rejections;
    raise_out_of_memory(miss, segment_size);
  }
  Block* block = grow(miss);
  if (block == nullptr) {
    block = borrow(miss);
  }
  if (block == nullptr && release_oversize_blocks(miss)) {
    block = grow(miss);
  }
  if (block == nullptr) {
    wait_for_all(miss.lock);
    history_.context = miss.context;
    release_cache({.safe_epoch = order_.safe_epoch()});
    ++stats_.num_alloc_retries;
    block = grow(miss);
  }
  if (block == nullptr) {
    raise_out_of_memory(miss, segment_size);
  }
  return block;
}

Block* Allocator::reuse(Miss& miss) {
  const Placement& placement = placement_of(miss.pool);
  Block* block = miss.pool.take(miss.size, miss.owner, placement);
  if (block != nullptr || miss.pool.free_bytes_of_others(miss.owner) == 0) {
    return block;
  }
  order_.fence();
  return miss.pool.adopt(
      {.placement = placement, .size = miss.size, .owner = miss.owner, .safe_epoch = order_.safe_epoch()});
}

Block* Allocator::grow(const Miss& miss) {
  Placement placement = placement_of(miss.pool);
  const size_t budget = config_.memory_fraction < 1 ? limit() - std::min(limit(), reserved()) : kNoLimit;
  // The vendors hold the segment's size against the cap even when they would map less.
  if (miss.size > device_.info().total_memory || (placement.exact && placement.segment_size(miss.size) > budget)) {
    return nullptr;
  }
  const Claim claim{.placement = placement,
                    .size = miss.size,
                    .owner = miss.owner,
                    .safe_epoch = order_.safe_epoch(),
                    .budget = placement.exact ? kNoLimit : budget};
  Block* block = miss.pool.grow(claim);
  if (block == nullptr && !placement.exact && placement.page_size == 0) {
    placement.shared_below = 0;  // A segment with no room to share may still fit.
    block = miss.pool.grow(claim);
  }
  return block;
}

Block* Allocator::borrow(const Miss& miss) {
  for (auto& [id, pools] : private_pools_) {
    if (miss.pool.ledger().id() == 0 && pools.options.use_on_oom && pools.uses > 0) {
      if (Block* block = pools.of(miss.pool.ledger().small()).take(miss.size, miss.owner, placement_of(miss.pool))) {
        return block;
      }
    }
  }
  return nullptr;
}

// A host that runs far ahead would otherwise grow the cache for memory that is about to come back.
bool Allocator::too_much_awaits_events(const Miss& miss) const {
  return order_.pending_bytes() + miss.pool.free_bytes_of_others(miss.owner) >
         std::max({kLeastAwaitedBytes, 2 * miss.size, reserved() / 8});
}

bool Allocator::wait_for_progress(Miss& miss) {
  const auto obstacle = order_.next_obstacle();
  if (!obstacle) {
    return false;
  }
  bool finished = false;
  without_lock(miss.lock, [&] { finished = wait_while_moving(*obstacle); });
  history_.context = miss.context;
  if (!finished) {
    order_.mark_stalled(*obstacle->stream);
  }
  poll();
  order_.pass_finished_fences();  // Otherwise one of them would be the next obstacle again.
  return true;
}

void Allocator::collect_garbage(Miss& miss) {
  const auto threshold = static_cast<size_t>(config_.garbage_collection_threshold * static_cast<double>(limit()));
  Pool& pool = default_pools_.large;
  if (config_.memory_fraction == 1 || config_.garbage_collection_threshold == 0 || reserved() <= threshold ||
      std::ranges::none_of(pool.free_blocks(), is_whole_segment)) {
    return;
  }
  drain(miss.lock);
  history_.context = miss.context;
  std::vector<Block*> blocks = releasable_segments(pool);
  while (reserved() > threshold && !blocks.empty()) {
    uint64_t total_age = 0;
    for (const Block* block : blocks) {
      total_age += pool.age_of(*block);
    }
    const size_t count = blocks.size();
    std::erase_if(blocks,
                  [&](Block* block) { return pool.age_of(*block) * count >= total_age && pool.release(block) != 0; });
  }
}

bool Allocator::release_oversize_blocks(Miss& miss) {
  const size_t oversize = placement_of(miss.pool).max_split;
  if (oversize == kNoLimit) {
    return false;
  }
  drain(miss.lock);
  history_.context = miss.context;
  std::vector<Block*> blocks = releasable_segments(miss.pool);
  std::erase_if(blocks, [&](const Block* block) { return block->owner != miss.owner || block->size < oversize; });

  const size_t needed = std::max(miss.size, oversize);
  if (const auto one = std::ranges::lower_bound(blocks, needed, {}, &Block::size); one != blocks.end()) {
    return miss.pool.release(*one) != 0;
  }
  size_t released = 0;
  for (auto block = blocks.rbegin(); block != blocks.rend() && released < needed; ++block) {
    released += miss.pool.release(*block);
  }
  return released >= needed;
}

std::vector<Block*> Allocator::releasable_segments(const Pool& pool) const {
  std::vector<Block*> blocks = pool.free_blocks();
  std::erase_if(blocks,
                [&](const Block* block) { return !is_whole_segment(block) || block->epoch > order_.safe_epoch(); });
  return blocks;
}

// `tried` is what was asked of the driver, which may be more than the request.
void Allocator::raise_out_of_memory(const Miss& miss, size_t tried) {
  const size_t size = miss.size;
  const size_t free = device_.free_memory();
  ++stats_.num_ooms;
  history_.record(History::Action::kOutOfMemory, free, size, miss.owner, miss.pool.ledger().id());

  const size_t allocated = stats_.all.allocated_bytes.current();
  const size_t pending = order_.pending_bytes();
  const size_t cached = reserved() - allocated - pending;
  const size_t room = std::min(free, limit() - std::min(limit(), reserved()));
  const size_t total = device_.info().total_memory;
  std::string cause;
  const size_t allowed = std::min(limit(), total - std::min(total, device_.overhead()));
  if (allocated + size > allowed) {
    cause = concat("demand: live tensors and this request need ", format_bytes(allocated + size), ", which is ",
                   format_bytes(allocated + size - allowed), " more than is allowed");
  } else if (const size_t most = process::address_limit();
             most != SIZE_MAX && !process::has_addresses_for(tried + placement_of(miss.pool).page_size + (2 * kMiB))) {
    cause = concat("the process's address space, which `ulimit -v` limits to ", format_bytes(most));
  } else if (const auto others = device_.other_processes();
             !others.empty() && allocated + size + total_of(others) + device_.overhead() > total) {
    cause = "other processes on this device";
    for (const auto [pid, bytes] : others) {
      cause += concat(". Process ", pid, " has ", format_bytes(bytes), " memory in use");
    }
    cause += ". A rank that skips set_device(), or loads a checkpoint without map_location, uses another rank's device";
  } else if (pending != 0 && pending + room >= size) {
    cause = concat("pending events: ", format_bytes(pending), " has been freed, but streams named by record_stream ",
                   "may still use it");
  } else if (cached + pending + room >= size && is_all_but_full(allowed, allocated + std::max(size, tried))) {
    cause = concat("demand: live tensors leave only ", format_bytes(allowed - allocated), ", and no piece of it can ",
                   "take this request of ", format_bytes(size));
  } else if (cached + pending + room >= size) {
    cause = concat("fragmentation: ", format_bytes(cached + room), " is unused, but not in one piece that this ",
                   "request may take. `keel memory` replays a snapshot to find a setting that fits");
  } else {
    cause = concat("demand outside this allocator, which holds ", format_bytes(total - free - reserved()));
  }
  throw OutOfMemory(g_words.runtime, " out of memory. Tried to allocate ", format_bytes(tried), ". ", g_words.device,
                    " ", device_.index(), " has a total capacity of ", format_bytes(total), " of which ",
                    format_bytes(free), " is free; ", format_bytes(allowed), " allowed, ", format_bytes(allocated),
                    " allocated, ", format_bytes(allocated + pending), " active, ", format_bytes(reserved()),
                    " reserved. The cause is ", cause, ".");
}

}  // namespace keel::memory
