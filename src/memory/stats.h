#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

namespace keel::memory {

// A level and its history, as in PyTorch's statistics.
//
// Each allocation raises ten of these. Keeping the distance below the peak in place of the level makes that three
// instructions each, and a fall one.
class Counter {
 public:
  int64_t current() const { return peak_ - headroom_; }
  int64_t peak() const { return peak_; }
  int64_t allocated() const { return allocated_; }
  int64_t freed() const { return allocated_ - (current() - base_); }

  void increase(size_t amount) {
    allocated_ += static_cast<int64_t>(amount);
    headroom_ -= static_cast<int64_t>(amount);
    if (headroom_ < 0) [[unlikely]] {
      peak_ -= std::exchange(headroom_, 0);
    }
  }
  void decrease(size_t amount) { headroom_ += static_cast<int64_t>(amount); }

  void reset_peak() { peak_ -= std::exchange(headroom_, 0); }
  void reset_accumulated() {
    allocated_ = 0;
    base_ = current();
  }

 private:
  int64_t headroom_ = 0;
  int64_t peak_ = 0;
  int64_t allocated_ = 0;
  int64_t base_ = 0;  // This was the level at the last reset.
};

// The members have PyTorch's names and meanings.
struct Usage {
  Counter allocation;
  Counter allocated_bytes;
  Counter active;
  Counter active_bytes;
  Counter requested_bytes;
  Counter segment;
  Counter reserved_bytes;
  Counter inactive_split;
  Counter inactive_split_bytes;

  static constexpr auto counters() {
    return std::array{&Usage::allocation,     &Usage::allocated_bytes, &Usage::active,
                      &Usage::active_bytes,   &Usage::requested_bytes, &Usage::segment,
                      &Usage::reserved_bytes, &Usage::inactive_split,  &Usage::inactive_split_bytes};
  }
};

struct Stats {
  Usage all;
  Usage small_pool;
  Usage large_pool;

  Counter oversize_allocations;
  Counter oversize_segments;
  size_t max_split_size = SIZE_MAX;

  // Each private pool has its reserved bytes: all, small and large.
  std::map<uint64_t, std::array<Counter, 3>> private_pools;

  int64_t num_alloc_retries = 0;
  int64_t num_ooms = 0;
  int64_t num_oom_rejections = 0;
  int64_t num_sync_all_streams = 0;
  int64_t num_device_alloc = 0;
  int64_t num_device_free = 0;

  void reset_peaks() { for_each_counter(&Counter::reset_peak); }

  void reset_accumulated() {
    for_each_counter(&Counter::reset_accumulated);
    num_alloc_retries = num_ooms = num_oom_rejections = num_sync_all_streams = num_device_alloc = num_device_free = 0;
  }

 private:
  void for_each_counter(void (Counter::*reset)()) {
    for (Usage* usage : {&all, &small_pool, &large_pool}) {
      for (const auto counter : Usage::counters()) {
        ((usage->*counter).*reset)();
      }
    }
    (oversize_allocations.*reset)();
    (oversize_segments.*reset)();
    for (auto& [id, counters] : private_pools) {
      std::ranges::for_each(counters, reset);
    }
  }
};

}  // namespace keel::memory
