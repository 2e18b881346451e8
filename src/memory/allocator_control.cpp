// An allocator's settings, private pools, cache and state.

#include <algorithm>

#include "memory/allocator.h"
#include "memory/invariant.h"
#include "runtime/error.h"

namespace keel::memory {

void Allocator::empty_cache() {
  const Context context = gather(History::Stacks::kFrees);
  Lock lock(mutex_);
  const auto holds_idle_memory = [](const Pool* pool) { return pool->free_bytes() != 0 || pool->holds_spare_pages(); };
  if (order_.backlog() != 0 || std::ranges::any_of(all_pools(), holds_idle_memory)) {
    wait_for_all(lock);
  } else if (config_.policy != Policy::kCompact) {
    ++stats_.num_sync_all_streams;  // The vendors count every call.
  }
  history_.context = context;
  release_cache({.safe_epoch = order_.safe_epoch()});
}

void Allocator::empty_virtual_cache() {
  Lock lock(mutex_);
  if (placements_[0].page_size == 0) {
    throw Error("empty_virt_addr_cache() needs memory that is mapped in pages: set expandable_segments:True");
  }
  wait_for_all(lock);
  history_.context = nullptr;
  release_cache({.safe_epoch = order_.safe_epoch(), .keep_pages = true});
}

Config Allocator::config() const {
  const Lock lock(mutex_);
  return config_;
}

void Allocator::configure(const Config& config) {
  const Lock lock(mutex_);
  if (config.policy != config_.policy) {
    throw BadSetting("the allocator's policy cannot change while it runs: set it in KEEL_ALLOC_CONF");
  }
  config_ = config;
  placements_ = {Placement::of(config, device_, /*small=*/false), Placement::of(config, device_, /*small=*/true)};
  stats_.max_split_size = placements_[0].max_split;
  choose_paths();
}

void Allocator::choose_paths() {
  plain_ = config_.policy == Policy::kCompact && !recording_ && device_.info().block_padding == 0;
}

void Allocator::use_pool(PoolId id, PoolOptions options) {
  const Lock lock(mutex_);
  ++private_pools_.try_emplace(id, *this, id, options).first->second.uses;
}

void Allocator::drop_pool(PoolId id) {
  const Lock lock(mutex_);
  Pools& pools = pools_of(id);
  --pools.uses;
  for (const Pool* pool : {&pools.small, &pools.large}) {
    std::ranges::for_each(pool->free_blocks(), [this](Block* block) { block->epoch = order_.epoch(); });
  }
}

int Allocator::pool_uses(PoolId id) const {
  const Lock lock(mutex_);
  return private_pools_.contains(id) ? private_pools_.at(id).uses : 0;
}

bool Allocator::contains(const void* address) const {
  const Lock lock(mutex_);
  return std::ranges::any_of(all_pools(),
                             [&](const Pool* pool) { return pool->contains(reinterpret_cast<uintptr_t>(address)); });
}

Block* Allocator::live_block_at(uintptr_t address) const {
  const Lock lock(mutex_);
  Block* block = block_at(address);
  return block != nullptr && block->state == Block::State::kLive ? block : nullptr;
}

bool Allocator::use_freed(std::span<const Range> ranges, const std::function<void()>& queue) {
  Lock lock(mutex_);
  if (!std::ranges::all_of(ranges, [this](Range range) { return free_again(range); })) {
    return false;
  }
  const StreamOrder::Pause pause(order_);
  without_lock(lock, queue);
  return true;
}

Block* Allocator::block_at(uintptr_t address) const {
  for (const Pool* pool : all_pools()) {
    if (Block* block = pool->block_at(address)) {
      return block;
    }
  }
  return nullptr;
}

// Counts the range as freed only now. Returns false if some of it is not mapped.
bool Allocator::free_again(Range range) {
  for (uintptr_t address = range.first; address < range.second;) {
    Block* block = block_at(address);
    if (block == nullptr || block->is_unmapped()) {
      return false;
    }
    block->epoch = order_.epoch();
    address = block->end();
  }
  return true;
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

void Allocator::record_history(const History::Options& options, bool clear) {
  const Lock lock(mutex_);
  history_.configure(options, clear);
  history_.context = nullptr;
  if (options.gather != nullptr) {
    gather_ = options.gather;
  }
  stacks_ = options.gather != nullptr ? options.stacks : History::Stacks::kNone;
  recording_ = options.max_entries != 0 || options.stacks != History::Stacks::kNone;
  choose_paths();
}

Snapshot Allocator::snapshot() {
  const Lock lock(mutex_);
  Snapshot snapshot;
  for (const Pool* pool : all_pools()) {
    pool->describe(snapshot.segments);
  }
  std::ranges::sort(snapshot.segments, {}, &SegmentInfo::address);
  history_.context = nullptr;
  history_.record(History::Action::kSnapshot, 0, stats_.all.active_bytes.current(), 0, 0);
  snapshot.trace = history_.entries();
  return snapshot;
}

Block* Allocator::allocate_again(const BlockInfo& was) {
  const Context context = gather(History::Stacks::kLiveBlocks);
  const Lock lock(mutex_);
  Block* block = block_at(was.address);
  if (block == nullptr) {
    throw Error("the memory at ", was.address, " has gone back to the driver");
  }
  return hand_out(block->pool->take_part(block, was), context);
}

std::vector<Block*> Allocator::restore(const SegmentInfo& segment) {
  const Lock lock(mutex_);
  Pool& pool = pools_of(segment.pool).of(segment.small);
  return pool.restore(segment, placement_of(pool));
}

void Allocator::check_invariants() const {
  const Lock lock(mutex_);
  Usage small;
  Usage large;
  for (const Pool* pool : all_pools()) {
    pool->check_invariants(pool->ledger().small() ? small : large);
  }
  for (const auto counter : Usage::counters()) {
    invariant((small.*counter).current() == (stats_.small_pool.*counter).current() &&
                  (large.*counter).current() == (stats_.large_pool.*counter).current() &&
                  (small.*counter).current() + (large.*counter).current() == (stats_.all.*counter).current(),
              "statistics agree with the blocks");
  }
}

Allocator::Pools& Allocator::pools_of(PoolId id) {
  if (id == 0) {
    return default_pools_;
  }
  const auto found = private_pools_.find(id);
  if (found == private_pools_.end()) {
    throw Error("device ", device_.index(), " has no memory pool ", id);
  }
  return found->second;
}

std::vector<Pool*> Allocator::all_pools() const {
  std::vector<Pool*> all{&default_pools_.large, &default_pools_.small};
  for (auto& [id, pools] : private_pools_) {
    all.insert(all.end(), {&pools.large, &pools.small});
  }
  return all;
}

// Afterwards all that was freed before is safe to release.
void Allocator::drain(Lock& lock) {
  order_.fence();
  const std::vector<Stream*> streams = order_.awaited_streams();
  without_lock(lock, [&] { std::ranges::for_each(streams, &Stream::drain); });
  order_.fence();
}

void Allocator::wait_for_all(Lock& lock) {
  ++stats_.num_sync_all_streams;
  drain(lock);
  poll();
}

void Allocator::release_cache(Release release) {
  const auto release_from = [&](Pools& pools) {
    for (Pool* pool : {&pools.large, &pools.small}) {
      release.enough -= std::min(release.enough, pool->release(release));
    }
  };
  release_from(default_pools_);
  for (auto entry = private_pools_.begin(); entry != private_pools_.end();) {
    Pools& pools = entry->second;
    if (pools.uses == 0) {
      release_from(pools);
    }
    if (pools.uses == 0 && pools.small.empty() && pools.large.empty()) {
      stats_.private_pools.erase(entry->first);
      entry = private_pools_.erase(entry);
    } else {
      ++entry;
    }
  }
}

size_t Allocator::limit() const {
  return static_cast<size_t>(config_.memory_fraction * static_cast<double>(device_.info().total_memory));
}

}  // namespace keel::memory
