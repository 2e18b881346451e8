// Allocating and freeing, as far as the cache can serve them.

#include "memory/allocator.h"

#include <algorithm>

#include "runtime/error.h"
#include "runtime/words.h"

namespace keel::memory {
namespace {

using Action = History::Action;

// Under multi_stream_lazy_reclaim, a hit polls only when more events than this are queued.
constexpr size_t kLazyBacklog = 512;

}  // namespace

Allocator::Pools::Pools(Allocator& allocator, PoolId id, PoolOptions options)
    : small(allocator.device_, Source::Kind::kDevice, Ledger(allocator.stats_, allocator.history_, true, id),
            !options.no_split),
      large(allocator.device_, Source::Kind::kDevice, Ledger(allocator.stats_, allocator.history_, false, id),
            !options.no_split),
      options(options) {}

Allocator::Allocator(Device& device, const Config& config)
    : device_(device),
      started_with_fraction_(config.memory_fraction != 1),
      config_(config),
      order_(device),
      default_pools_(*this, 0, {}) {
  configure(config);
}

[[gnu::flatten]] Block* Allocator::allocate(size_t bytes, Stream& stream, PoolId id) {
  if (id == 0 && bytes < kAbsurdSize) [[likely]] {
    const size_t size = round_up(bytes, kGranule);
    Pool& pool = default_pools_.of(size <= kLargestSmallBlock);
    const std::scoped_lock lock(mutex_);
    if (Block* block = plain_ && order_.backlog() == 0 ? pool.take_compactly(size, stream.id()) : nullptr) [[likely]] {
      block->requested = bytes;
      pool.ledger().note_allocated(*block);
      return block;
    }
  }
  return allocate_in_general(bytes, stream, id);
}

[[gnu::flatten]] void Allocator::free(Block* block) noexcept {
  if (const std::scoped_lock lock(mutex_); plain_ && block->uses.empty() && !block->context) [[likely]] {
    block->epoch = order_.epoch();
    Pool& pool = *block->pool;
    const Ledger ledger = pool.ledger();
    ledger.note_freed(*block);
    ledger.note_reusable(*block);
    pool.give_back(block);
    return;
  }
  free_in_general(block);
}

[[gnu::noinline]] Block* Allocator::allocate_in_general(size_t bytes, Stream& stream, PoolId id) {
  if (bytes >= kAbsurdSize) {
    throw OutOfMemory(g_words.runtime, " out of memory. Tried to allocate more than 1EB memory.");
  }
  const Context context = gather(History::Stacks::kLiveBlocks);
  Lock lock(mutex_);
  if (config_.uncached && id == 0) {
    lock.unlock();
    empty_cache();  // A free cannot wait, so what it would have given back goes now.
    lock.lock();
  }
  const size_t size = std::max(block_size(config_, bytes), round_up(bytes + device_.info().block_padding, kGranule));
  const bool small = size <= kLargestSmallBlock;
  Pool& pool = pools_of(id).of(small);

  if (recording_) {
    history_.context = context;
  }
  const bool polls = !config_.lazy_reclaim || order_.backlog() > kLazyBacklog;
  if (order_.backlog() != 0 && polls) {
    poll();
  }
  pool.count_search();
  Block* block = pool.take(size, stream.id(), placement_of(pool));
  if (block == nullptr) {
    Miss miss{.lock = lock, .pool = pool, .size = size, .owner = stream.id(), .context = context, .polled = polls};
    block = resolve(miss);
  }

  block->requested = bytes;
  return hand_out(block, context);
}

Block* Allocator::hand_out(Block* block, const Context& context) {
  block->pool->ledger().note_allocated(*block);
  if (block->size >= stats_.max_split_size) {
    stats_.oversize_allocations.increase(1);
  }
  if (recording_) {
    block->context = history_.context = context;
    block->pool->ledger().trace(Action::kAlloc, *block);
  }
  return block;
}

[[gnu::noinline]] void Allocator::free_in_general(Block* block) noexcept {
  const Context context = gather(History::Stacks::kFrees);
  const Lock lock(mutex_);
  block->pool->ledger().note_freed(*block);
  if (block->size >= stats_.max_split_size) {
    stats_.oversize_allocations.decrease(1);
  }
  if (recording_) {
    history_.context = context;
    block->pool->ledger().trace(Action::kFreeRequested, *block);
  }
  block->epoch = order_.epoch();
  if (block->uses.empty()) {
    recycle(block);
  } else {
    order_.defer(block);
  }
}

void Allocator::record_stream(Block* block, Stream& stream) {
  const Lock lock(mutex_);
  // Ascend records an event for the block's own stream too.
  const bool is_owner = &stream.device() == &device_ && stream.id() == block->owner;
  if (!is_owner || config_.policy == Policy::kAscend) {
    block->add_use(stream);
  }
}

void Allocator::erase_stream(Block* block, Stream& stream) {
  const Lock lock(mutex_);
  std::erase(block->uses, &stream);
}

Context Allocator::gather(History::Stacks needed) const {
  if (stacks_.load(std::memory_order_acquire) < needed) {
    return nullptr;
  }
  return gather_.load()();
}

void Allocator::poll() {
  order_.poll([this](Block* block) { recycle(block); });
}

void Allocator::recycle(Block* block) noexcept {
  block->pool->ledger().note_reusable(*block);
  if (recording_) {
    block->pool->ledger().trace(Action::kFreeCompleted, *block);
  }
  if (block->context) {
    block->context.reset();
  }
  block->pool->note_use(*block->pool->give_back(block));
}

}  // namespace keel::memory
