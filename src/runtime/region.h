#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace keel {

// A parallel region whose members take turns on the calling thread. The work is cut as it is for a team of threads, so
// the results have the same bits, but no other core is woken.
//
// If a member waits for another, the rest get threads after all: at once for a barrier, and within a few milliseconds
// for a wait that cannot be seen.
class Region {
 public:
  // A thread's part in a region.
  struct Member {
    Region* region;
    int number;
    bool is_parallel;  // This region or one around it has several members.
  };

  // Returns null outside any region.
  static const Member* member() { return member_; }

  // Returns when every member has finished. The body must not throw. `limit` is only passed on to the members.
  static void run(void (*body)(void*), void* data, int size, int limit);

  int size() const { return size_; }
  int limit() const { return limit_; }
  void barrier();

 private:
  class Watch;

  Region(void (*body)(void*), void* data, int size, int limit) : body_(body), data_(data), size_(size), limit_(limit) {}

  void play(int number);
  void spread();

  static inline constinit thread_local const Member* member_ = nullptr;

  void (*const body_)(void*);
  void* const data_;
  const int size_;
  const int limit_;
  std::atomic<int> next_{0};
  bool was_seen_ = false;  // Only the watch uses this.

  std::mutex mutex_;
  std::condition_variable all_arrived_;
  int arrivals_ = 0;                   // This counts the arrivals at all barriers so far.
  std::vector<std::jthread> helpers_;  // They come last, so that they are joined first.
};

}  // namespace keel
