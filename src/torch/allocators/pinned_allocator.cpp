#include "allocators/pinned_allocator.h"

#include "core/backend.h"
#include "core/dry_run.h"

namespace keel {
namespace {

// PyTorch is given its allocator at activation, but the mode is not known until something is pinned.
class Deferred final : public PinnedAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr block = choose().allocate(bytes);
    if (g_dry_run != nullptr && bytes != 0) {
      g_dry_run->knowledge.add_host_block(block.get(), bytes);
    }
    return block;
  }

  bool record_event(void* address, void* context, c10::Stream stream) override {
    PinnedAllocator* chosen = chosen_;
    return chosen != nullptr && chosen->record_event(address, context, stream);
  }

  bool contains(const void* address) const override {
    const PinnedAllocator* chosen = chosen_;
    return chosen != nullptr && chosen->contains(address);
  }

  void empty_cache() override { choose().empty_cache(); }
  at::HostStats get_stats() override { return choose().get_stats(); }
  void reset_accumulated_stats() override { choose().reset_accumulated_stats(); }
  void reset_peak_stats() override { choose().reset_peak_stats(); }

 private:
  PinnedAllocator& choose() {
    if (chosen_ == nullptr) [[unlikely]] {
      chosen_ = backend::settings().sanitize ? &guarded_pinned_allocator() : &unguarded_pinned_allocator();
    }
    return *chosen_;
  }

  std::atomic<PinnedAllocator*> chosen_{nullptr};
};

}  // namespace

bool pinned_memory_is_expandable() {
  backend::settle_memory_config();  // From then on the mode cannot change.
  return backend::memory_config().pinned_expandable() && backend::driver().pinned_virtual_memory != nullptr;
}

PinnedAllocator& pinned_allocator() {
  static auto* const instance = new Deferred;
  return *instance;
}

PinnedAllocator& unguarded_pinned_allocator() {
  return pinned_memory_is_expandable() ? expandable_pinned_allocator() : bucketed_pinned_allocator();
}

c10::DataPtr allocate_pinned_for(const Stream& stream, size_t bytes) {
  c10::DataPtr block = unguarded_pinned_allocator().allocate(bytes);
  if (bytes != 0) {
    unguarded_pinned_allocator().record_event(block.get(), block.get_context(), backend::torch_stream(stream));
  }
  return block;
}

}  // namespace keel
