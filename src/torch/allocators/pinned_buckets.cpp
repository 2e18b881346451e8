// Pinned memory from PyTorch's own allocator, which rounds requests up to powers of two.

#include <c10/util/ScopeExit.h>

#include <chrono>
#include <map>

#include "allocators/pinned_allocator.h"
#include "core/backend.h"
#include "core/torch_version.h"
#include "core/unsupported.h"
#include "runtime/error.h"
#include "runtime/process.h"

namespace keel {
namespace {

using Block = at::HostBlock<c10::Stream>;

// The address ranges held from the driver.
class Ranges {
 public:
  static std::mutex& mutex() {
    static auto* const instance = new std::mutex;
    return *instance;
  }

  Ranges() {
    static std::once_flag once;
    std::call_once(once, hold_across_forks<mutex>);
  }

  void add(const void* address, size_t size) {
    const std::scoped_lock lock(mutex());
    sizes_.emplace(reinterpret_cast<uintptr_t>(address), size);
  }

  void remove(const void* address) {
    const std::scoped_lock lock(mutex());
    sizes_.erase(reinterpret_cast<uintptr_t>(address));
  }

  bool contain(const void* pointer) const {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const std::scoped_lock lock(mutex());
    const auto range = sizes_.lower_bound(address);
    return range != sizes_.end() && address < range->first + range->second;
  }

 private:
  std::map<uintptr_t, size_t, std::greater<>> sizes_;
};

class Buckets final : public at::CachingHostAllocatorImpl<c10::Stream, PooledEvent> {
 public:
  const Ranges& ranges() const { return ranges_; }

  // Past pinned_max_round_threshold_mb a bucket holds blocks of several sizes, and PyTorch may hand out the last one
  // freed even if it is too small.
  Block* allocate_fitting(size_t size) {
    check_limits();
    std::vector<Block*> too_small;
    const auto put_back =
        c10::make_scope_exit([&] { std::ranges::for_each(too_small, [this](Block* b) { free(b); }); });
    for (;;) {
      auto* block = static_cast<Block*>(allocate(size).second);
      if (block->size_ >= size) {
        return block;
      }
      too_small.push_back(block);
    }
  }

 private:
  static void check_limits() {
#if !KEEL_HAS_PINNED_LIMITS
    const memory::Config& config = backend::memory_config();
    if (std::min(config.pinned_max_round_threshold, config.pinned_max_cached_size) != memory::kNoLimit) {
      unsupported("The pinned allocator of PyTorch " TORCH_VERSION
                  " has no pinned_max_round_threshold_mb or pinned_max_cached_size_mb");
    }
#endif
  }

  // Adds its own lifetime to a statistic.
  auto timing(at::DurationStat& stat) {
    return c10::make_scope_exit([this, &stat, start = std::chrono::steady_clock::now()] {
      const auto time = std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - start);
      const std::scoped_lock lock(stats_.timing_mutex_);
      stat.increase(time.count());
    });
  }

  void* allocate_from_driver(size_t size) {
    const Driver& driver = backend::driver();
    void* address = nullptr;
    driver.check(driver.pinned_allocate(backend::device(0).handle(), size, &address), "pinned_allocate");
    ranges_.add(address, size);
    return address;
  }

  void allocate_host_memory(size_t size, void** address) override {
    const auto timer = timing(stats_.host_alloc_time);
    std::call_once(reserved_, [this] {
      if (const size_t bytes = config_.pinned_reserve_segment_size; bytes != 0) {
        reserve_ = std::make_unique<at::PinnedReserveSegment>(allocate_from_driver(bytes), bytes);
      }
    });
    *address = reserve_ ? reserve_->allocate(size) : nullptr;
    if (*address == nullptr) {
      *address = allocate_from_driver(size);
    }
  }

  void free_block(Block* block) override {
    const auto timer = timing(stats_.host_free_time);
    if (!reserve_ || !reserve_->owns(block->ptr_)) {
      ranges_.remove(block->ptr_);
      backend::driver().pinned_free(backend::device(0).handle(), block->ptr_, block->size_);
    }
  }

  void record_stream(std::optional<std::vector<PooledEvent>>& events, c10::Stream stream) override {
    Stream& user = backend::unwrap(stream);
    events->push_back(user.device().record(user));  // NOLINT(bugprone-unchecked-optional-access): always set.
  }

  bool query_event(PooledEvent& event) override { return event->finished(); }

#if KEEL_HAS_PINNED_CAPTURE_QUERY
  c10::Stream get_current_stream() const override { return backend::current_torch_stream(backend::current_device()); }
  bool stream_is_capturing(c10::Stream /*stream*/) const override { return false; }
#endif

  bool pinned_use_background_threads() override { return config_.pinned_background_threads; }
#if KEEL_HAS_PINNED_LIMITS
  size_t pinned_max_round_threshold() const override { return backend::memory_config().pinned_max_round_threshold; }
  size_t pinned_max_cached_size() const override { return backend::memory_config().pinned_max_cached_size; }
#endif

  const memory::Config config_ = backend::memory_config();
  Ranges ranges_;
  std::once_flag reserved_;
  std::unique_ptr<at::PinnedReserveSegment> reserve_;
};

template <bool is_unseen>
class Bucketed final : public PinnedAllocator {
 public:
  static Bucketed& instance() {
    static auto* const allocator = new Bucketed;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) {
      return {};
    }
    for (bool retried = false;; retried = true) {
      try {
        Block* block = buckets().allocate_fitting(bytes);
        return {block->ptr_, block, free_block, c10::kCPU};
      } catch (const OutOfMemory&) {
        const at::HostStats stats = get_stats();
        TORCH_CHECK_WITH(OutOfMemoryError, !retried, "Keel is out of pinned host memory. Tried to allocate ",
                         format_bytes(bytes), " with ", format_bytes(stats.active_bytes.current), " live. Free pinned ",
                         "tensors, synchronise, and call torch.keel.host_empty_cache().");
        empty_cache();
      }
    }
  }

  bool contains(const void* address) const override { return buckets_.ranges().contain(address); }

  bool record_event(void* address, void* context, c10::Stream stream) override {
    return buckets().record_event(address, context, stream);
  }

  void empty_cache() override {
    if (backend::initialized()) {
      buckets().empty_cache();
    }
  }

  at::HostStats get_stats() override { return buckets().getStats(); }
  void reset_accumulated_stats() override { buckets().resetAccumulatedStats(); }
  void reset_peak_stats() override { buckets().resetPeakStats(); }

 private:
  // Recording an event may wait for room in a queue, and that wait releases the GIL.
  static void free_block(void* block) {
    if (!process::forked() && !process::exiting()) {
      const Uninterruptible scope;
      instance().buckets_.free(block);
    }
  }

  Buckets& buckets() {
    backend::initialize();
    return buckets_;
  }

  Buckets buckets_;
};

}  // namespace

PinnedAllocator& bucketed_pinned_allocator() { return Bucketed<false>::instance(); }

PinnedAllocator& unseen_pinned_allocator() { return Bucketed<true>::instance(); }

}  // namespace keel
