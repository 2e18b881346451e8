#include "device/pinned_allocator.h"

#include <pthread.h>

#include <cstring>
#include <map>

#include "device/backend.h"
#include "runtime/error.h"
#include "runtime/process.h"

namespace keel {
namespace {

// The address ranges held from the driver.
class Ranges {
 public:
  static Ranges& instance() {
    static auto* const ranges = [] {
      // A forked child may ask too, so it must not inherit the lock held.
      pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] { instance().mutex_.unlock(); });
      return new Ranges;
    }();
    return *ranges;
  }

  void add(const void* address, size_t size) {
    const std::scoped_lock lock(mutex_);
    sizes_.emplace(reinterpret_cast<uintptr_t>(address), size);
  }

  void remove(const void* address) {
    const std::scoped_lock lock(mutex_);
    sizes_.erase(reinterpret_cast<uintptr_t>(address));
  }

  bool contain(const void* pointer) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const std::scoped_lock lock(mutex_);
    const auto range = sizes_.lower_bound(address);
    return range != sizes_.end() && address < range->first + range->second;
  }

 private:
  std::mutex mutex_;
  std::map<uintptr_t, size_t, std::greater<>> sizes_;
};

class Buckets final : public at::CachingHostAllocatorImpl<c10::Stream, PooledEvent> {
 public:
  std::pair<void*, void*> allocate(size_t size) override {
    backend::initialize();
    return CachingHostAllocatorImpl::allocate(size);
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { std::memcpy(to, from, bytes); }

 private:
  void allocate_host_memory(size_t size, void** address) override {
    const Driver& driver = backend::driver();
    try {
      driver.check(driver.pinned_allocate(backend::device(0).handle(), size, address), "pinned_allocate");
    } catch (const OutOfMemory& error) {
      C10_THROW_ERROR(OutOfMemoryError, error.what());
    }
    Ranges::instance().add(*address, size);
  }

  void free_block(at::HostBlock<c10::Stream>* block) override {
    Ranges::instance().remove(block->ptr_);
    backend::driver().pinned_free(backend::device(0).handle(), block->ptr_, block->size_);
  }

  void record_stream(std::optional<std::vector<PooledEvent>>& events, c10::Stream stream) override {
    Stream& user = backend::unwrap(stream);
    events->push_back(user.device().record(user));  // NOLINT(bugprone-unchecked-optional-access): always set.
  }

  bool query_event(PooledEvent& event) override { return event->finished(); }

  c10::Stream get_current_stream() const override { return backend::current_torch_stream(backend::current_device()); }

  bool stream_is_capturing(c10::Stream /*stream*/) const override { return false; }
};

void free_pinned(void* context);

using PinnedAllocator = at::CachingHostAllocatorInterface<Buckets, free_pinned>;

PinnedAllocator& instance() {
  static auto* const allocator = new PinnedAllocator;
  return *allocator;
}

void free_pinned(void* context) {
  if (!process::forked() && !process::exiting()) {
    const Uninterruptible scope;
    instance().free(context);
  }
}

}  // namespace

at::HostAllocator& pinned_allocator() { return instance(); }

bool is_pinned(const void* address) { return Ranges::instance().contain(address); }

}  // namespace keel
