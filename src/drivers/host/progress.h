#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>

namespace keel::host {

using Clock = std::chrono::steady_clock;

inline constexpr size_t kCacheLine = 64;

// A counter that only rises, and that other threads can wait on. One thread advances it at a time.
class Progress {
 public:
  uint64_t value() const { return value_.load(std::memory_order_acquire); }
  bool reached(uint64_t target) const { return value() >= target; }

  void advance(uint64_t value);

  // Spins briefly and then sleeps. Returns false if the time ran out first.
  bool wait(uint64_t target, Clock::duration timeout);
  void wait(uint64_t target);

 private:
  static constexpr uint64_t kNobody = UINT64_MAX;

  bool spin(uint64_t target) const;
  bool sleep(uint64_t target, Clock::time_point deadline);

  alignas(kCacheLine) std::atomic<uint64_t> value_{0};
  std::atomic<uint64_t> wanted_{kNobody};  // This is the lowest target of any sleeper.
  std::atomic<int> cpu_{-1};               // The advancing thread last ran on this core.

  alignas(kCacheLine) std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace keel::host
