#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "errors.h"

// What the table promises and vendors' libraries do not.
namespace keel::driver {

inline constexpr size_t kAlignment = 512;

inline std::byte* aligned(void* address) {
  return static_cast<std::byte*>(address) + (-reinterpret_cast<uintptr_t>(address) % kAlignment);
}

// Waits with a time-out, by querying again and again.
template <class Query>
KeelStatus poll(uint32_t timeout_ms, const Query& is_done) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout_ms * 1ms) {
      return KEEL_NOT_READY;
    }
    waited < 1ms ? std::this_thread::yield() : std::this_thread::sleep_for(50us);
  }
  return KEEL_OK;
}

// Queues a callback with a copy of its payload. `launch` takes a plain function and its one argument.
template <class Launch>
void call_with_copy(KeelCallback callback, const void* payload, size_t size, const Launch& launch) {
  using Call = std::pair<KeelCallback, std::vector<std::byte>>;
  const auto* bytes = static_cast<const std::byte*>(payload);
  auto call = std::make_unique<Call>(callback, std::vector(bytes, bytes + size));
  const auto run = [](void* argument) {
    const std::unique_ptr<Call> owned(static_cast<Call*>(argument));
    owned->first(owned->second.data());
  };
  launch(+run, call.get());
  call.release();  // NOLINT(bugprone-unused-return-value): the vendor's thread owns it now.
}

// Aligns a vendor's allocations, and remembers whose each is.
class Blocks {
 public:
  // Nearly every allocation is aligned as it comes, and asking for more would cost a whole page.
  template <class Allocate, class Free>
  void* allocate(KeelDevice* device, size_t size, const Allocate& allocate, const Free& free) {
    void* base = allocate(size);
    if (base != aligned(base)) {
      free(base);
      base = allocate(size + kAlignment);
    }
    add(device, base);
    return aligned(base);
  }

  void add(KeelDevice* device, void* base) {
    const std::scoped_lock lock(mutex_);
    blocks_[aligned(base)] = {.device = device, .base = base};
  }

  // Returns what the vendor gave.
  void* remove(void* address) {
    const std::scoped_lock lock(mutex_);
    return blocks_.extract(address).mapped().base;
  }

  // Returns the device of the nearest block at or below the address, or null if there is none.
  KeelDevice* owner(const void* address) const {
    const std::scoped_lock lock(mutex_);
    const auto found = blocks_.lower_bound(address);
    return found != blocks_.end() ? found->second.device : nullptr;
  }

 private:
  struct Block {
    KeelDevice* device;
    void* base;
  };

  mutable std::mutex mutex_;
  std::map<const void*, Block, std::greater<>> blocks_;
};

inline Blocks& blocks() {
  static auto* const instance = new Blocks;  // It is never destroyed, since memory is freed until the very end.
  return *instance;
}

}  // namespace keel::driver
